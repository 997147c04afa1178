"""The local server: its routes, and the live page in `static/`."""
