"""Tracks hand landmarks in videos. It needs the `video` extra, which is imported lazily."""
