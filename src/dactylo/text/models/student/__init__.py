"""The network that `distill` trains: token embeddings and one convolution."""
