"""The local HTTP and WebSocket server. The live page that it serves is in `web/live`."""
