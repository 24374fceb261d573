"""The `gclfast` command: each subcommand is also `python -m gclfast.NAME`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

_COMMANDS = ("train", "embed", "study", "info")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="gclfast", epilog="Each command has its own --help.")
    parser.add_argument("command", choices=_COMMANDS)
    command = parser.parse_args(words[:1]).command
    return importlib.import_module(f"gclfast.{command}").main(words[1:])


if __name__ == "__main__":
    sys.exit(main())
