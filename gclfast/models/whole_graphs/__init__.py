"""DGCL: disentangled embeddings of whole graphs."""
