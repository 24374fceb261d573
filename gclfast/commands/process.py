"""Runs a command as the whole of a process."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn


def run_and_exit(main: Callable[[], int]) -> NoReturn:
    # The imported modules live until the end. Searching them for garbage, now and then and again at
    # exit, would take a quarter of a small job's time.
    gc.freeze()
    status = main()
    if "TORCHELASTIC_RUN_ID" in os.environ:
        # A Gloo thread may still be freeing the last collective's tensors. It aborts the process if
        # it finds the interpreter shutting down.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    gc.freeze()
    sys.exit(status)
