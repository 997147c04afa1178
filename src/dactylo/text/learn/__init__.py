"""The torch half: backbones, training and export."""
