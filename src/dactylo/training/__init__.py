"""One training loop for every task. Only `settings` can be imported without torch."""
