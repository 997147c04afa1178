"""Whole readers as one graph, from raw landmarks to text, for runtimes without dactylo."""
