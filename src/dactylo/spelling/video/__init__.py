"""From a video file to hand landmarks. Needs the `video` extra, which is imported late."""
