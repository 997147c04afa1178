"""Landmark clips: their layout, the files that hold them, the splits, and augmentation."""
