"""Composes synthetic clips with known text from single handshapes.

`composer.py` is the entry point. `handshapes.py` reads the shapes as joint angles (`pose.py`),
`hand.py` and `variants.py` give them one person's habits, and `performance.py` places them on a
`timeline.py`.
"""
