"""What a run has done so far."""

from typing import NamedTuple

from torch import Tensor


class Epoch(NamedTuple):
    number: int  # From 1.
    loss: float
    seconds: float


class Progress(NamedTuple):
    """Enough to continue a run to the very same result, as `resume` of a `fit`.

    Example:
        >>> graph, states = gclfast.load_dataset("synthetic", nodes=200), []
        >>> first = gclfast.NodeEmbedder(width=8, epochs=2)
        >>> _ = first.fit(graph, callback=lambda epoch, trainer: states.append(trainer.state()))
        >>> progress = gclfast.Progress(first.history, states[-1])
        >>> len(gclfast.NodeEmbedder(width=8, epochs=5).fit(graph, resume=progress).history)
        5
    """

    history: list[Epoch]
    state: dict[str, Tensor]  # From `Trainer.state`.
