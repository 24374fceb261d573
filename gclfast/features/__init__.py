"""Turns the data that a graph keeps into the inputs of a model."""
