"""The embedders of nodes and of whole graphs, and what their trainers share."""
