"""Composing clips with known text from single handshapes."""
