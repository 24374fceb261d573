"""The notes go into the report, so they hold neither skipped text nor the user's folders."""

from pathlib import Path

import pytest

from gclfast import TextFormat, read_graph
from support.samples import put

EDGES = "source,target\na,b\nb,c\nc,d\n"


@pytest.mark.parametrize(
    ("edges", "labels", "counted"),
    [
        ("# From /home/ann/secret\n% secret\n" + EDGES, "", "skipped 2 comment lines"),
        ("Export of /home/ann/secret\n" + EDGES, "", "skipped 1 title line"),
        (EDGES, "Saved in /home/ann/secret,\n", "ignored 1 row"),
    ],
)
def test_skipped_text_is_counted_and_not_quoted(edges, labels, counted):
    labels = put("l.csv", "id,label\na,x\nb,y\nc,x\nd,y\n" + labels)
    notes = "\n".join(read_graph(put("e.csv", edges), None, labels).notes)
    assert counted in notes and "secret" not in notes


def test_folders_are_not_named():
    Path("secret").mkdir()
    files = put("secret/e.csv", EDGES), put("secret/f.csv", "id,x\nb,1\nc,2\nd,4\n")
    graph = read_graph(*files, bipartite=True, formats={"features": TextFormat(side="target")})
    assert "the features describe the targets" in graph.notes
    assert "secret" not in "\n".join(graph.notes)
