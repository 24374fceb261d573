"""Adds and reads the flags that say what goes into --out, and prints a command's result."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gclfast.commands.flags import FlagGroup, Parser, add_overwrite_flag
from gclfast.errors import InputError
from gclfast.pipeline.answers import ANSWERS
from gclfast.pipeline.answers.base import AnswerOptions
from gclfast.pipeline.exports import FORMATS, USUAL_FORMATS, checked_formats
from gclfast.runtime.results import ResultFolder
from gclfast.runtime.typing import Json


def add_flags(parser: Parser, group: FlagGroup) -> None:
    """Add the flags that go with --out, which is in `group`."""
    group.add_argument(
        "--formats",
        nargs="+",
        type=str.lower,
        metavar="NAME",
        help=f"the embeddings' files: any of {', '.join(FORMATS)} (default: npz csv); with "
        "parquet, the answers are also written so",
    )
    add_overwrite_flag(group)
    group.add_argument("--json", action="store_true", help="print one JSON object")
    answers = parser.add_argument_group("answers")
    answers.add_argument(
        "--answers",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help=f"any of {', '.join(ANSWERS)}, each as a file in --out (default: none)",
    )
    answers.add_argument(
        "--top",
        type=int,
        default=10,
        metavar="N",
        help="the similar ones and the links for each id (default: 10)",
    )
    answers.add_argument(
        "--link-side",
        default="source",
        metavar="NAME",
        help="in a graph with two sides, whose links to suggest: source, the first column's nodes, "
        "or target (default: source)",
    )


def answer_options(flags: Json) -> AnswerOptions:
    return AnswerOptions(*(flags[name] for name in AnswerOptions._fields))


class Output(NamedTuple):
    folder: ResultFolder
    formats: list[str]

    @classmethod
    def from_flags(cls, flags: Json, inputs: Sequence[Path]) -> "Output | None":
        if flags["out"] is not None:
            folder = ResultFolder(flags["out"], flags["overwrite"], inputs)
            return cls(folder, checked_formats(flags["formats"] or USUAL_FORMATS))
        for name in ("answers", "formats", "overwrite", "checkpoint_every", "resume"):
            if flags.get(name):
                flag = name.replace("_", "-")
                raise InputError(f"--{flag} concerns the files in --out. Pass that too.")
        return None

    def mention_earlier(self) -> None:
        if self.folder.earlier is not None:
            print(f"Moved the earlier results to {self.folder.earlier}", file=sys.stderr)


def show(text: str, metrics: Json, as_json: bool) -> None:
    print(json.dumps(metrics) if as_json else text, flush=True)
    for warning in metrics["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
