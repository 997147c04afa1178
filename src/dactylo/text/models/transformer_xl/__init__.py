"""The `transformer-xl` backbone, trained from scratch or loaded from a checkpoint."""
