"""The `gclfast` command: each subcommand is also `python -m gclfast.NAME`."""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from gclfast.commands.examples import ExamplesFirst
from gclfast.commands.process import run_and_exit
from gclfast.commands.streams import safe_stderr, safe_stdout

_COMMANDS = {
    "train": "learn embeddings of a graph's nodes, or of whole graphs",
    "embed": "apply a saved model",
    "study": "regenerate a table, a figure or the presets",
    "info": "show the build and the hardware",
}
_EXAMPLES = {
    "Try it on generated data, with all the answers and a report.": "train",
    "Train on your own graph, and keep the model.": "train --edges edges.csv --features nodes.csv "
    "--out run",
    "Embed each molecule of a table of SMILES.": "train --graphs molecules.csv --out run",
}


def _command(words: Sequence[str]) -> Callable[[], int]:
    parser = ExamplesFirst(prog="gclfast", epilog="Each command has its own --help.")
    parser.examples = _EXAMPLES
    vars(parser)["color"] = False  # As in `Parser`.
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in _COMMANDS.items():
        commands.add_parser(name, help=purpose)
    with safe_stderr(), safe_stdout():
        command = parser.parse_args(words[:1]).command
    return partial(importlib.import_module(f"gclfast.{command}").main, words[1:])


def main(argv: Sequence[str] | None = None) -> int:
    return _command(sys.argv[1:] if argv is None else argv)()


def run() -> NoReturn:
    run_and_exit(_command(sys.argv[1:]))


if __name__ == "__main__":
    run()
