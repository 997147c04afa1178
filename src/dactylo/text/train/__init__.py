"""Trains a text classifier with the shared trainer in `dactylo.training`."""
