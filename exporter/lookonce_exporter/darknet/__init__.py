"""Read Darknet networks: a cfg file for the layers, and a weights file for their numbers."""
