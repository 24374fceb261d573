"""A user's mistake ends a command with one message and exit status 2."""

import argparse
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from gclfast.errors import GclfastError, InputError


class Parser(argparse.ArgumentParser):
    def __init__(
        self, command: str, description: str | None, help_flags: str = "--help", **options: Any
    ) -> None:
        # An abbreviation that works today would break when a later flag shares its prefix.
        super().__init__(f"gclfast {command}", None, description, allow_abbrev=False, **options)
        self._help_flags = help_flags

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} {self._help_flags}`.")


def exit_status(command: Callable[[], None]) -> int:
    try:
        command()
    except GclfastError as error:
        message = str(error)
    except (MemoryError, RuntimeError) as error:
        text = str(error)
        if not (
            isinstance(error, MemoryError) or "allocate memory" in text or "out of memory" in text
        ):
            raise
        message = f"Out of memory; try a smaller --width or graph. ({text.partition(chr(10))[0]})"
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *interrupt.args, file=sys.stderr)
        return 130
    else:
        return 0
    print(f"error: {message}", file=sys.stderr)
    return 2
