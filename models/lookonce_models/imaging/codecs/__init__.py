"""What each file format needs beyond its library: limits, checks and metadata."""
