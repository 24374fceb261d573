"""The watched fit is shared with the trainer of whole graphs."""

from gclfast.training.watching import watched_fit

__all__ = ["watched_fit"]
