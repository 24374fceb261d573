"""Turns bytes, or a data frame, into a table or an array. Nothing here knows of graphs."""
