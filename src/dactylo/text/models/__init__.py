"""The families of text backbones, one folder each. `registry.py` lists them."""
