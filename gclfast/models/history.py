"""What a run has done so far."""

from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from torch import Tensor


class Epoch(NamedTuple):
    number: int  # The first epoch is 1.
    loss: float
    seconds: float


class RisingLossWarning(RuntimeWarning):
    """A fit ended with a higher loss than it began with."""


class CollapseWarning(RuntimeWarning):
    """A fit ended with embeddings that hardly differ, or only along very few axes."""


# Fewer epochs cannot tell a rise from the noise of the views.
_FEWEST_EPOCHS = 4


def rising_loss_note(history: list[Epoch]) -> str | None:
    losses = [epoch.loss for epoch in history]
    # The random views alone move the loss by about its largest late fall.
    noise = max((a - b for a, b in pairwise(losses[len(losses) // 2 :])), default=0)
    third = len(losses) // 3 or 1
    rises = (
        (losses[-1] - losses[0], fmean(losses[-third:]) - fmean(losses[:third]))
        if losses
        else (0, 0)
    )
    if min(rises) <= max(noise, 0) or len(losses) < _FEWEST_EPOCHS:
        return None
    return (
        f"The loss rose from {history[0].loss:.4g} to {history[-1].loss:.4g} in {len(history):,} "
        "epochs, so the embeddings may be no better than untrained ones. Lower the learning rate, "
        "check the scales of the features, or train for more epochs if there were only a few."
    )


class Progress(NamedTuple):
    """The state of a run. Passed as `resume` to a `fit`, it continues to the very same result.

    Build it as `Progress(model.history, trainer.state())`, with both from the same epoch.

    Example:
        >>> graph, states = gclfast.load_dataset("synthetic", nodes=200), []
        >>> first = gclfast.NodeEmbedder(width=8, epochs=2)
        >>> _ = first.fit(graph, callback=lambda epoch, trainer: states.append(trainer.state()))
        >>> progress = gclfast.Progress(first.history, states[-1])
        >>> len(gclfast.NodeEmbedder(width=8, epochs=5).fit(graph, resume=progress).history)
        5
    """

    history: list[Epoch]
    state: dict[str, Tensor]  # `Trainer.state` returns this.
