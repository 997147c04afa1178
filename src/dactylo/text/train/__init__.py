"""Training a text classifier: `package(fit(plan_run(data, options, run)))`, a module for each.

`data/training_data.py` reads the data, and `dactylo.training` has the loop.
"""
