"""Fingerspelling: landmarks or video to text. `dactylo.text` has the same layout.

Torch is imported only by `train/`, `network.py`, most of `export/`, and each family's network.
"""
