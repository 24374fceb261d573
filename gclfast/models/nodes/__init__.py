"""Self-supervised training of node embeddings on one graph."""
