import io
import sys

import pytest

from gclfast.runtime import progress as module
from gclfast.runtime.progress import progress


@pytest.mark.parametrize("terminal", [False, True])
def test_a_terminal_gets_redraws_and_a_log_gets_lines(terminal, monkeypatch):
    monkeypatch.setattr(module, "_LINE_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    stream.isatty = lambda: terminal
    with progress("work", 4, done=1) as meter:
        meter.remark = "loss=1"
        meter.done += 3
    shown = stream.getvalue()
    assert "1/4" in shown and "4/4" in shown and shown.endswith("loss=1]\n")
    assert ("\r" in shown, shown.count("\n") == 1) == (terminal, terminal)


@pytest.mark.parametrize(("total", "start"), [(1000, "work: 100% 1000/1000"), (None, "work: 0")])
def test_a_log_gets_one_line_for_many_quick_counts(total, start, capsys, monkeypatch):
    monkeypatch.setattr(module, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(module, "_LINE_SECONDS", 600)
    with progress("work", total) as meter:
        for _ in range(1000):
            meter.done += 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(start)


def test_a_short_step_without_a_count_says_nothing(capsys, monkeypatch):
    monkeypatch.setattr(module, "_QUIET_SECONDS", 60)
    with progress("reading"):
        pass
    assert capsys.readouterr().err == ""
