"""Training a text classifier with the shared trainer in `dactylo.training`. Start at `run.py`."""
