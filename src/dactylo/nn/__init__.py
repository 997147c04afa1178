"""Network blocks that both tasks share."""
