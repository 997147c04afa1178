"""Training a fingerspelling model: `package(fit(plan_run(source, recipe, run)))`.

Each step is a module. `data/splits.py` reads the data, and `dactylo.training` has the loop.
"""
