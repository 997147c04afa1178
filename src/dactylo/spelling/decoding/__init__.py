"""From a network's outputs to text: the beam search, word lists and timing."""
