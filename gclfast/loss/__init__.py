"""The losses of two views. Users' pickles find `TwoViewLoss` here and in `module`, so both stay."""

from gclfast.loss.module import TwoViewLoss

__all__ = ["TwoViewLoss"]
