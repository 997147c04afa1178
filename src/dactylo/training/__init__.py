"""The training loop that every task shares. Start at `trainer.py` and `task.py`.

Only `config`, `results` and `run` can be imported without torch.
"""
