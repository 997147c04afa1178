"""Text classification, from a text to its labels. `dactylo.spelling` has the same layout.

Only `train/`, `review/`, `attention.py`, `export.py` and the networks in `models/` import torch.
"""
