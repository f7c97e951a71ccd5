"""The HTTP and WebSocket service. No PyTorch."""
