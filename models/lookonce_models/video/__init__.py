"""Read video files and cameras, and write annotated copies."""
