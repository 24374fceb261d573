"""Train embeddings without labels."""

import sys
from collections.abc import Sequence

from gclfast.commands import train_nodes
from gclfast.commands.launch import on_ranks


def main(argv: Sequence[str] | None = None) -> int:
    return on_ranks(
        lambda ranks: train_nodes.train(
            ranks.agreed(lambda: train_nodes.parser().parse_args(argv)), ranks
        )
    )


if __name__ == "__main__":
    sys.exit(main())
