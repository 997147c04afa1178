"""The public workflows. Every command calls a function that is here or on a loaded model."""
