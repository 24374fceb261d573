"""Shows how long work is going: as a bar on a terminal, and as a few lines in a log."""

import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

# A step without a count leaves a line only if it has taken the first of these.
_QUIET_SECONDS, _LINE_SECONDS = 2.0, 10.0


class Meter(tqdm):
    """The work sets `done`, which shows the progress with the `remark` that was set before."""

    # By default tqdm starts a thread, and makes a semaphore that a quick exit would leak.
    monitor_interval, _lock = 0, threading.RLock()
    remark = ""

    @property
    def done(self) -> int:
        return self.n

    @done.setter
    def done(self, count: int) -> None:
        self.set_postfix_str(self.remark, refresh=False)
        self.update(count - self.n)

    def stepper(self, units: float) -> Callable[[float], None]:
        """Return a function that advances by a share of the next so many units."""
        exact = float(self.n)

        def advance(share: float) -> None:
            nonlocal exact
            exact += share * units
            self.done = min(round(exact), self.total)

        return advance


class _Log:
    """Turns each redraw of a bar into a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


@contextmanager
def progress(
    title: str,
    total: int | None = None,
    unit: str = "it",
    *,
    done: int = 0,
    shown: bool = True,
    if_long: bool = False,
) -> Iterator[Meter]:
    """Show a block's progress on standard error. Without a `total`, that is only its time."""
    if sys.stderr is not None and sys.stderr.isatty():
        size = shutil.get_terminal_size()
        style = {"file": sys.stderr, "ncols": size.columns - 1, "nrows": size.lines}
    else:
        style = {"file": _Log(), "ncols": 0, "delay": _LINE_SECONDS, "mininterval": _LINE_SECONDS}
    if if_long:
        style.setdefault("delay", _QUIET_SECONDS)
    with Meter(
        desc=title,
        total=total,
        unit=unit,
        initial=done,
        disable=not shown or total == 0,
        bar_format="{desc}: {elapsed}" if total is None else None,
        position=0,
        miniters=1,
        **style,
    ) as meter:
        try:
            yield meter
        finally:
            if not if_long:
                meter.delay = 0  # A step that ends before its first line still gets its last.
            meter.leave = total is not None or meter.format_dict["elapsed"] >= _QUIET_SECONDS
