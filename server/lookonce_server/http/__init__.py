"""What lies between a socket and a route: limits, checks, bodies, errors and the access log."""
