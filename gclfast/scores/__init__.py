"""Scores embeddings on labels that training never saw."""
