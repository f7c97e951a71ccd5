"""Start-up, sockets, worker processes and logging."""
