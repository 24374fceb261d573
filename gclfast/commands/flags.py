"""Flags that several commands have, such as one for each field of a configuration."""

import argparse
import typing
from dataclasses import fields
from pathlib import Path
from typing import Any


def add_setting_flags(parser: argparse.ArgumentParser, config_type: Any) -> None:
    groups: dict[str, Any] = {}
    hints = typing.get_type_hints(config_type)
    for setting in fields(config_type):
        title, description = setting.metadata["group"], setting.metadata["help"]
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        kind = (typing.get_args(hints[setting.name]) or [hints[setting.name]])[0]
        default = "" if setting.default is None else f" (default: {setting.default})"
        groups[title].add_argument(
            f"--{setting.name.replace('_', '-')}",
            type=kind,
            metavar={int: "N", float: "X", str: "NAME"}[kind],
            help=description + default,
        )


def add_study_flags(parser: argparse.ArgumentParser, runs: str) -> None:
    """`runs` says what --runs counts."""
    parser.add_argument("--data-root", metavar="DIR", help="as for `train`")
    parser.add_argument("--runs", type=int, default=5, metavar="N", help=f"{runs} (default: 5)")
    parser.add_argument(
        "--out", type=Path, default=Path("studies"), metavar="DIR", help="(default: studies)"
    )


def given_settings(arguments: argparse.Namespace, config_type: Any) -> dict[str, Any]:
    values = {setting.name: getattr(arguments, setting.name) for setting in fields(config_type)}
    return {name: value for name, value in values.items() if value is not None}
