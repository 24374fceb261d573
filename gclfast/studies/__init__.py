"""The search for presets, and the tables and figures that it leads to."""
