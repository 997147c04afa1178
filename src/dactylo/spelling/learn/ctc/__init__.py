"""The CTC models, `small` and `large`."""
