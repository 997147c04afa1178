"""The families of fingerspelling networks, one folder each. `registry.py` lists them."""
