"""Fingerspelling: landmarks or video to text. Only `learn` imports torch."""
