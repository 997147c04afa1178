"""Distillation: training a small, fast student on the scores of a trained model."""
