"""Train embeddings without labels: of one graph's nodes, or of each graph in a collection."""

import sys
from collections.abc import Sequence

from gclfast.commands import train_graphs, train_nodes
from gclfast.commands.errors import exit_status
from gclfast.commands.kinds import is_about_collections, pointing_to_collections


def _train(argv: Sequence[str] | None) -> None:
    if is_about_collections("train", argv):
        train_graphs.train(train_graphs.parser().parse_args(argv))
    else:
        train_nodes.train(pointing_to_collections(train_nodes.parser()).parse_args(argv))


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: _train(argv))


if __name__ == "__main__":
    sys.exit(main())
