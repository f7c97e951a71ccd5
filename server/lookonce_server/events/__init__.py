"""The log of the cameras' events: its store, its reports, and the receivers that follow it."""
