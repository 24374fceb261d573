"""Runs a command in one process, or as one of the ranks that torchrun has started."""

import io
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from datetime import timedelta

import torch
from torch import distributed

from gclfast.commands.errors import exit_status
from gclfast.errors import InputError, RankError
from gclfast.runtime.ranks import Ranks, is_on_all_ranks

# The longest sound waits are for the slowest rank to read the graph, and for rank 0 to write a
# checkpoint. Both can take many minutes, also when the training is on GPUs.
TIMEOUT = timedelta(minutes=30)
# These live until the process ends. In torch 2.6 a Gloo group's destructor holds the GIL while it
# joins its threads, and one of them may need the GIL to free the last collective's tensors.
_joined: list[Ranks] = []


def own_device(name: str, ranks: Ranks) -> str:
    """Return this rank's device. Under torchrun, "auto" and "cuda" mean one GPU for each rank."""
    if ranks.group is None or name == "cpu" or not torch.cuda.is_available():
        return name
    needed, present = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if name not in ("auto", "cuda"):
        raise InputError(f"Under torchrun, --device is auto, cpu or cuda; got {name!r}.")
    if needed > present:
        raise InputError(
            f"Each rank needs its own GPU, and this machine has {present} for {needed} ranks. "
            "Lower --nproc-per-node, or pass --device cpu."
        )
    index = int(os.environ.get("LOCAL_RANK", 0))
    torch.cuda.set_device(index)
    return f"cuda:{index}"


def _join() -> None:
    with_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if with_gpus else "gloo"
    try:
        distributed.init_process_group(backend, timeout=TIMEOUT)
    except (RuntimeError, ValueError) as error:
        raise RankError(f"The ranks could not join. Check torchrun's options. ({error})") from error


def disband(ranks: Ranks) -> None:
    """Shut the process group down, if it is still up. Every rank must call this.

    NCCL's shutdown waits for all ranks. So call it after the last collective, before work that one
    rank does alone, or the others hold their GPUs until that work is done.
    """
    if ranks.group is not None and distributed.is_initialized():
        distributed.destroy_process_group()


def _as_rank(command: Callable[[Ranks], None], ranks: Ranks) -> int:
    known_to_all = False

    def run() -> None:
        nonlocal known_to_all
        try:
            with ExitStack() as silence:
                for redirect in () if ranks.leads else (redirect_stdout, redirect_stderr):
                    silence.enter_context(redirect(io.StringIO()))
                command(ranks)
        except BaseException as error:
            known_to_all = is_on_all_ranks(error)
            if ranks.leads or not known_to_all:
                raise
            # Rank 0 will say it, and exit with the status.

    try:
        status = exit_status(run)
    except Exception:
        traceback.print_exc()
        status = 1
    sys.stderr.flush()
    if known_to_all and distributed.is_initialized():
        # torchrun ends the other ranks when one exits, so wait until rank 0 has spoken.
        with suppress(RankError):
            status = ranks.objects(status)[0]
    elif status:
        # The others may be inside a collective, and shutting NCCL down would wait for them.
        sys.stdout.flush()
        os._exit(status)
    disband(ranks)
    return status


def on_ranks(command: Callable[[Ranks], None]) -> int:
    """Return the exit status. Only rank 0 prints, but for an error that it cannot know of."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return exit_status(lambda: command(Ranks()))
    if status := exit_status(_join):
        return status
    _joined.append(ranks := Ranks(distributed.group.WORLD))
    return _as_rank(command, ranks)
