"""Read video files and cameras, notice motion, and write annotated copies."""
