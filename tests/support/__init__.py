"""Inputs, comparisons and the suites that every device runs."""
