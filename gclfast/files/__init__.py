"""Reads a user's files. `tables` and `formats` parse them, and the rest joins the results."""
