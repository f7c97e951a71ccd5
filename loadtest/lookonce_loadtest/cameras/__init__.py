"""Made-up cameras, for the benchmark and the tests: their clips, and a server for them."""
