"""Turns a network's outputs into text: the beam search, word lists and timing."""
