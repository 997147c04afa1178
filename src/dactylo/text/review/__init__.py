"""Finding the rows of a table that are most worth a person's time. Start at `run.py`."""
