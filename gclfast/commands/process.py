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
    if "TORCHELASTIC_RUN_ID" not in os.environ:  # A process group needs its destructor.
        gc.freeze()
    sys.exit(status)
