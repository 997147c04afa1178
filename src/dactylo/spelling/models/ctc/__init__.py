"""The CTC family: convolution and attention over time. Presets `small` and `large`."""
