import inspect
from pathlib import Path

import pytest

import gclfast
from gclfast.commands import source
from gclfast.commands.flags import Parser


def _source(words, whole_graphs=False, training=True):
    parser = Parser("train", None)
    source.add_flags(parser, whole_graphs, training)
    return source.Source.from_flags(vars(parser.parse_args(words.split())), whole_graphs)


@pytest.mark.parametrize(
    ("reader", "own", "foreign"),
    [("read_graph", "row_ids", "smiles_column"), ("read_collection", "smiles_column", "row_ids")],
)
def test_a_reader_shows_and_takes_only_its_own_options(reader, own, foreign):
    read = getattr(gclfast, reader)
    parameters = inspect.signature(read).parameters
    assert parameters[own].default is None and parameters["drop_columns"].default == ()
    assert all(f"\n    {name}: " in read.__doc__ for name in parameters)
    assert foreign not in parameters
    with pytest.raises(TypeError, match=f"{reader}.*{foreign}"):
        read("edges.csv", **{foreign: "x"})


def test_a_source_lists_its_files_and_knows_whether_labels_were_named():
    given = _source("--edges e.csv --features f.npy --row-ids ids.txt --header features=no")
    assert given.inputs == [Path("e.csv"), Path("f.npy"), Path("ids.txt")]
    assert (given.formats["features"].header, given.formats["edges"].header) == (False, None)
    assert not given.names_labels and given.with_options(label_column="kind").names_labels
    assert _source("--edges e.csv --row-ids sorted").inputs == [Path("e.csv")]
    named = _source("--dataset karate")
    assert named.with_options(label_column="kind") == named and named.inputs == []


def test_embed_lacks_the_flags_that_a_node_model_has_fixed():
    with pytest.raises(gclfast.InputError, match="unrecognized arguments: --categorical"):
        _source("--edges e.csv --categorical a", training=False)
    given = _source("--graphs g.csv --split-column part", whole_graphs=True, training=False)
    assert given.options == {"split_column": "part"}
