"""Train embeddings without labels: of one graph's nodes, or of each graph in a collection."""

import argparse
import sys
from collections.abc import Sequence

from gclfast.commands import train_graphs, train_nodes
from gclfast.commands.kinds import is_about_collections, pointing_to_collections
from gclfast.commands.launch import on_ranks
from gclfast.errors import InputError
from gclfast.ranks import Ranks


def _parse(argv: Sequence[str] | None, ranks: Ranks) -> argparse.Namespace:
    if not is_about_collections("train", argv):
        return pointing_to_collections(train_nodes.parser()).parse_args(argv)
    if ranks.count > 1:
        raise InputError("Embeddings of whole graphs train in one process. Leave out torchrun.")
    return train_graphs.parser().parse_args(argv)


def _train(argv: Sequence[str] | None, ranks: Ranks) -> None:
    arguments = ranks.agreed(lambda: _parse(argv, ranks))
    if "graphs" in arguments:
        train_graphs.train(arguments)
    else:
        train_nodes.train(arguments, ranks)


def main(argv: Sequence[str] | None = None) -> int:
    return on_ranks(lambda ranks: _train(argv, ranks))


if __name__ == "__main__":
    sys.exit(main())
