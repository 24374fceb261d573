"""Prints the peak MB that one loss needs beyond its inputs and their gradients. Needs Linux."""

import sys
from pathlib import Path

import torch

import gclfast
from baselines import losses
from gclfast.memory import peak_memory_mb
from harness import views, with_gradients


def main(name, loss, n, width, device):
    function = getattr(gclfast if name == "gclfast" else losses, loss)
    with_gradients(function, *views(600, int(width), device))  # Loads the code and the threads.
    x, y = views(int(n), int(width), device)
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    else:
        Path("/proc/self/clear_refs").write_text("5")

    def peak():
        return torch.cuda.max_memory_allocated() / 1e6 if device == "cuda" else peak_memory_mb()

    before = peak()
    held = with_gradients(function, x, y)
    print(peak() - before - sum(result.nbytes for result in held) / 1e6)


if __name__ == "__main__":
    main(*sys.argv[1:])
