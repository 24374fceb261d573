"""Train embeddings without labels."""

import sys
from collections.abc import Sequence

from gclfast.commands import train_nodes
from gclfast.commands.errors import exit_status


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(lambda: train_nodes.train(train_nodes.parser().parse_args(argv)))


if __name__ == "__main__":
    sys.exit(main())
