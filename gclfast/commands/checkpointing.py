"""Keeps a run's checkpoints in --out, for --resume."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gclfast.commands.flags import given_settings
from gclfast.errors import DivergedError, option
from gclfast.runtime.typing import Json
from gclfast.training.checkpoints import Checkpoints, former_preset
from gclfast.training.settings import Config, portable_settings


def _given(arguments: argparse.Namespace, config: Config) -> Json:
    return given_settings(arguments, type(config)) | {"preset": arguments.preset}


def resumed_settings(arguments: argparse.Namespace, config: Config, kind: str) -> Json:
    """Return the settings with which --resume goes on in place of a preset's."""
    if not arguments.resume or arguments.out is None:
        return {}
    former = former_preset(arguments.out, kind, config, _given(arguments, config))
    now = portable_settings(config)
    if flags := [option(k, v) for k, v in former.items() if v != now[k]]:
        print(f"Using the checkpoint's {', '.join(flags)}, not the preset's.", file=sys.stderr)
    return former


@contextmanager
def checkpointed(
    arguments: argparse.Namespace, config: Config, kind: str, data_digest: Callable[[], str]
) -> Iterator[Checkpoints | None]:
    """Yield the checkpoints in --out, if any. They outlive the block only if they are of use."""
    if arguments.out is None:
        yield None
        return
    every, given = arguments.checkpoint_every, _given(arguments, config)
    checkpoints = Checkpoints(arguments.out, kind, data_digest, every, arguments.resume, given)
    try:
        yield checkpoints
    except KeyboardInterrupt:
        if not checkpoints.path(config.seed).exists():
            raise
        remedy = f"{arguments.out} has a checkpoint: add --resume to this command to go on."
        raise KeyboardInterrupt(remedy) from None
    except DivergedError:
        checkpoints.release()  # Resuming would diverge again.
        raise
    checkpoints.release()
