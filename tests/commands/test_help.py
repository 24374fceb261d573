import shlex
from contextlib import suppress

import pytest
import torch

from gclfast.__main__ import main
from gclfast.commands import embed, study, train_flags
from gclfast.commands.flags import names_whole_graphs

COMMANDS = {"train": train_flags, "embed": embed, "study": study}


@pytest.mark.parametrize(
    "words", ["", "info", *COMMANDS, *(f"{name} --dataset mutag" for name in COMMANDS)]
)
def test_the_help_opens_with_examples_that_parse(words, capsys):
    with pytest.raises(SystemExit):
        main([*words.split(), "--help"])
    opening, _, usage = capsys.readouterr().out.partition("\n\n")
    title, *lines = opening.splitlines()
    assert title == "examples:" and usage.startswith("usage: ")
    assert len(lines) >= 4 and all(line.startswith("  # ") for line in lines[::2])
    for line in lines[1::2]:
        program, name, *flags = shlex.split(line)
        assert program == "gclfast" and words.startswith(name if words else "")
        if name == "info":
            lacks_a_gpu = "--check" in flags and not torch.cuda.is_available()
            assert main([name, *flags]) == 2 * lacks_a_gpu
            continue
        parser = COMMANDS[name].parser(names_whole_graphs(name, flags))
        # A mistake raises `InputError`, so only an example with --help exits.
        with suppress(SystemExit):
            parser.parse_args(flags)
