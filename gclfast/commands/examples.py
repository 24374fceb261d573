"""Opens a command's help with examples, since its list of flags fills several screens."""

import argparse
from collections.abc import Mapping


class ExamplesFirst(argparse.ArgumentParser):
    # Each purpose maps to the words that follow the command's name.
    examples: Mapping[str, str] = {}

    def format_help(self) -> str:
        shown = "".join(
            f"  # {purpose}\n  {f'{self.prog} {words}'.strip()}\n"
            for purpose, words in self.examples.items()
        )
        return f"examples:\n{shown}\n{super().format_help()}"
