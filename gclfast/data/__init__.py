"""Graphs: the container, the named data sets and their files."""
