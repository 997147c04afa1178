"""Text classification: a text to its labels. `dactylo.spelling` has the same layout.

Torch is imported only by `train/`, `attention.py`, `export.py`, and each family's network.
"""
