"""Watch the cameras that the configuration names, and deliver their events."""
