"""Reads a graph from a user's own files. `gclfast.files.graph.read_graph` is the way in."""
