"""Adds and reads the flags that say how a table's text is written."""

import argparse
from collections.abc import Sequence

from gclfast.commands.flags import flag_of
from gclfast.errors import require_choice
from gclfast.files.options import SEPARATORS, TextFormat
from gclfast.runtime.typing import Json

FLAGS = {
    "separator": f"one character, or {', '.join(SEPARATORS)}",
    "header": "yes or no: whether the first row names the columns",
    "skip_rows": "the number of lines above the table",
    "decimal": "point or comma",
    "comment": "the character that starts a comment line, or none",
    "encoding": "such as utf-8 or cp1251",
    "sheet": "the name of a workbook's sheet, or of an array in a .npz or .mat file",
    "side": "source or target: the side of a bipartite graph that a file describes",
}


def add_flags(parser: argparse.ArgumentParser, sides: bool = True) -> None:
    group = parser.add_argument_group(
        "how the files are written",
        "Needed only if a file is ambiguous. Each applies to all the files, or to one, as in "
        "`--header labels=no`, and may be repeated.",
    )
    for name, description in FLAGS.items():
        if sides or name != "side":
            group.add_argument(flag_of(name), help=description, metavar="VALUE", action="append")
    parser.set_defaults(side=None)


def _value(name: str, text: str) -> str | int:
    if name == "header":
        require_choice("--header", text.lower(), ("yes", "no"))
        return text.lower() == "yes"
    return int(text) if name == "skip_rows" and text.isdecimal() else text


def given(arguments: argparse.Namespace, tables: Sequence[str]) -> dict[str, TextFormat]:
    shared: Json = {}
    own: dict[str, Json] = {table: {} for table in tables}
    for name in FLAGS:
        for text in getattr(arguments, name) or ():
            table, equals, value = text.partition("=")
            if table and equals:
                require_choice(f"The file in {flag_of(name)}", table, tables)
                own[table][name] = _value(name, value)
            else:
                shared[name] = _value(name, text)
    return {table: TextFormat(**shared | own[table]) for table in tables}
