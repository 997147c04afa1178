"""Text classification. Only `learn` imports torch."""
