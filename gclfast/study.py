"""Regenerate a table or a figure: of the node losses, or of DGCL."""

from collections.abc import Sequence

from gclfast.commands import study_graphs, study_nodes
from gclfast.commands.errors import exit_status
from gclfast.commands.kinds import is_about_collections
from gclfast.commands.process import run_and_exit


def _study(argv: Sequence[str] | None) -> None:
    kind = study_graphs if is_about_collections("study", argv) else study_nodes
    kind.study(kind.parser().parse_args(argv))


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _study(argv))


if __name__ == "__main__":
    run_and_exit(main)
