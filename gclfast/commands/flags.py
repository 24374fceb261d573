"""Flags that several commands have, such as one for each field of a configuration."""

import argparse
import typing
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import NoReturn

from gclfast.commands.examples import ExamplesFirst
from gclfast.datasets.catalog import COLLECTIONS
from gclfast.errors import InputError
from gclfast.models.settings import Config, defaults_of, keyword_of
from gclfast.runtime.typing import Json

FlagGroup = argparse._ArgumentGroup


class Parser(ExamplesFirst):
    def __init__(
        self,
        command: str,
        description: str | None,
        help_flags: str = "--help",
        add_help: bool = True,
    ) -> None:
        # An abbreviation that works today would break when a later flag shares its prefix.
        super().__init__(
            f"gclfast {command}", None, description, allow_abbrev=False, add_help=add_help
        )
        self._help_flags = help_flags
        self.color = False  # Python 3.14 colours the help, and the streams show escapes as text.

    def flags(self, words: Sequence[str] | None) -> Json:
        """Return the value of each flag, by its name with underscores."""
        return vars(self.parse_args(words))

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} {self._help_flags}`.")


def names_whole_graphs(command: str, words: Sequence[str] | None) -> bool:
    """Decide this before the other flags are parsed, since a collection has other ones."""
    parser = Parser(command, None, add_help=False)
    parser.add_argument("--dataset", nargs="*", type=str.lower, default=[])
    parser.add_argument("--graphs", nargs="?", const="")
    known, _ = parser.parse_known_args(words)
    return known.graphs is not None or any(name in COLLECTIONS for name in known.dataset)


def add_setting_flags(
    parser: argparse.ArgumentParser, config_type: type[Config], best: Json
) -> None:
    """`best` are the settings of that preset, if it is the command's default."""
    groups: dict[str, FlagGroup] = {}
    hints = typing.get_type_hints(config_type)
    for setting in fields(config_type):
        title, description = setting.metadata["group"], setting.metadata["help"]
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        kind = (typing.get_args(hints[setting.name]) or [hints[setting.name]])[0]
        groups[title].add_argument(
            flag_of(keyword_of(setting.name)),
            dest=setting.name,
            type=kind,
            metavar={int: "N", float: "X", str: "NAME"}[kind],
            help=description + defaults_of(setting, best),
        )


def add_data_root(group: FlagGroup) -> None:
    group.add_argument(
        "--data-root",
        metavar="DIR",
        help="where the named data sets are (default: $GCLFAST_DATA, or else ~/.cache/gclfast)",
    )


def add_preset_flag(group: FlagGroup) -> None:
    group.add_argument(
        "--preset",
        metavar="NAME",
        help="best, which needs no tuning; or paper, the published model alone (default: best, but "
        "paper with --dataset or with a flag that chooses a method, such as --consistency)",
    )


def add_overwrite_flag(group: FlagGroup) -> None:
    group.add_argument(
        "--overwrite",
        action="store_true",
        help="delete the earlier results in --out, which otherwise move to earlier/1, earlier/2...",
    )


def add_study_flags(parser: argparse.ArgumentParser, datasets: str, runs: str) -> None:
    """`datasets` and `runs` are the help of those flags."""
    group = parser.add_argument_group("the study")
    group.add_argument("--dataset", nargs="+", type=str.lower, metavar="NAME", help=datasets)
    add_data_root(group)
    group.add_argument("--runs", type=int, default=5, metavar="N", help=f"{runs} (default: 5)")
    group.add_argument(
        "--out",
        type=Path,
        default=Path("studies"),
        metavar="DIR",
        help="for the results, and the log of the runs (default: studies)",
    )
    add_overwrite_flag(group)
    group.add_argument(
        "--preset", default="paper", metavar="NAME", help="paper or best (default: paper)"
    )


def given_settings(flags: Json, config_type: type[Config]) -> Json:
    values = {setting.name: flags[setting.name] for setting in fields(config_type)}
    return {name: value for name, value in values.items() if value is not None}


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"
