"""Text classification, from a text to its labels. `dactylo.spelling` has the same layout.

Torch is imported only by `train/`, `distill/`, `review.py`, `network.py`, `export.py` and the
networks in `models/`.
"""
