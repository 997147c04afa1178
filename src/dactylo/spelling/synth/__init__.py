"""Composes synthetic clips with known text from single handshapes."""
