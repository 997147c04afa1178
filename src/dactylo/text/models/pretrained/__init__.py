"""Pretrained backbones from the transformers library."""
