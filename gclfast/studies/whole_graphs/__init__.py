"""The tables and the figures of DGCL."""
