"""Landmark clips: their layout, the files that hold them, and their augmentation."""
