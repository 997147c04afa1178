"""Trains a fingerspelling model with the shared trainer in `dactylo.training`."""
