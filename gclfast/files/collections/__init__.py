"""Reads the three forms of a collection: tables of edges, molecules and TU files."""
