"""The `scratch` backbone: a small transformer encoder over whole words."""
