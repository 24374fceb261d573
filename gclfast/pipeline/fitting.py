"""Runs a fit as the command does: with a progress bar, checkpoints, and a safe Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from torch import Tensor

from gclfast.errors import option
from gclfast.models.checkpoints import Checkpoints
from gclfast.models.embedder import AnyEmbedder, Trainer
from gclfast.models.epochs import advance
from gclfast.models.history import Epoch, Progress
from gclfast.models.nodes.embedder import NodeEmbedder
from gclfast.runtime.progress import progress
from gclfast.runtime.ranks import on_all_ranks


@contextmanager
def _deferred_stop() -> Iterator[list[int]]:
    """Collect the first signal, so that the epoch can finish. A second one stops at once."""
    received: list[int] = []

    def handle(number: int, _frame: object) -> None:
        received.append(number)
        # A closing session may send several hang-ups and a SIGTERM, which are all one request.
        if len(received) - received.count(signal.SIGHUP) > 1:
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup, training goes on.
        numbers.append(signal.SIGHUP)
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        raise KeyboardInterrupt


def _progress_so_far(model: AnyEmbedder, checkpoints: Checkpoints) -> Progress | None:
    seed = model.config.seed
    if not checkpoints.resume:
        if checkpoints.path(seed).exists():
            path = checkpoints.path(seed)
            print(
                f"Starting afresh; {option('resume')} would continue from {path}.", file=sys.stderr
            )
        return None
    reached = checkpoints.read(model.config)
    if reached is None:
        print(f"Seed {seed} has no checkpoint yet, so it starts at epoch 1.", file=sys.stderr)
    else:
        print(f"Resuming seed {seed} after epoch {len(reached.history)}.", file=sys.stderr)
    return reached


def watched_fit(
    model: AnyEmbedder,
    data: object,
    checkpoints: Checkpoints | None,
    purpose: str = "",
    embeds: bool = False,
) -> Tensor | None:
    """Return what `fit_own_rows` does if it `embeds`. Only rank 0 touches the checkpoints."""
    config, ranks, reached = model.config, model.ranks, None
    if checkpoints is not None:
        reached = ranks.from_leader(lambda: _progress_so_far(model, checkpoints))
    done = 0 if reached is None else len(reached.history)
    shown = progress(f"seed {config.seed}{purpose}", config.epochs or None, "epoch", done=done)
    stopping = nullcontext(list[int]()) if checkpoints is None else _deferred_stop()
    with shown as meter, stopping as signals:

        def after_epoch(epoch: Epoch, trainer: Trainer) -> None:
            advance(meter, epoch)
            if checkpoints is None:
                return
            # The last epoch's checkpoint saves the training if scoring or writing then fails.
            stop, last = any(ranks.objects(bool(signals))), epoch.number == config.epochs
            if stop or last or (checkpoints.every and epoch.number % checkpoints.every == 0):
                now = Progress(model.history, trainer.state())
                ranks.from_leader(lambda: checkpoints.write(config, now))
            if stop:
                raise on_all_ranks(KeyboardInterrupt())

        if embeds and isinstance(model, NodeEmbedder):
            return model.fit_own_rows(model.as_data(data), callback=after_epoch, resume=reached)
        model.fit(data, callback=after_epoch, resume=reached)
        return None
