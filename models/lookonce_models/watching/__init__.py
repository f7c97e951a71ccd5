"""From one source's frames to tracks, counts and events. Nothing here does I/O."""
