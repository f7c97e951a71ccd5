"""The load generator and the benchmark against other servers."""
