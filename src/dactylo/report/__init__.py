"""Single-file HTML pages: a model's report, a comparison, and attention maps."""
