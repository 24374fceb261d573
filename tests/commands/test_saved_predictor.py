"""`embed` predicts with the saved predictor, unless the user names new labels."""

from pathlib import Path

import pandas as pd
import pytest

import gclfast
from support.samples import community_files, put

pytestmark = pytest.mark.usefixtures("without_plots")
TRAIN = ["--preset", "paper", "--width", 8, "--epochs", 1, "--no-eval", "--out", "run"]
ANSWER = ["--answers", "labels"]


def predicted(command, *flags):
    command("embed", "--model", "run", *flags, *ANSWER, "--out", "new")
    return pd.read_csv("new/predictions.csv", dtype=str).label.tolist()


@pytest.mark.parametrize("name", ["category", "target"])
def test_a_column_of_new_molecules_is_not_taken_for_labels(command, name):
    molecules = pd.DataFrame({"smiles": ["C" * k + end for k in range(1, 7) for end in "ON"]})
    molecules.assign(label=["alcohol", "amine"] * 6).to_csv("old.csv", index=False)
    molecules.assign(**{name: ["p", "q"] * 5 + [None] * 2}).to_csv("new.csv", index=False)
    command("train", "--graphs", "old.csv", *TRAIN, *ANSWER)
    found = predicted(command, "--graphs", "new.csv")
    assert len(found) == 12 and set(found) <= {"alcohol", "amine"}
    schema = gclfast.GraphEmbedder.load("run").schema
    assert gclfast.read_collection("new.csv", schema=schema).labels is None
    found = predicted(command, "--graphs", "new.csv", "--label-column", name)
    assert len(found) == 2 and set(found) <= {"p", "q"}


def test_the_labels_of_tu_files_do_not_displace_the_predictor(command):
    Path("tu").mkdir()
    put("tu/T_A.txt", "".join(f"{k},{k + 1}\n" for k in range(1, 24, 2)))
    put("tu/T_graph_indicator.txt", "".join(f"{k}\n{k}\n" for k in range(1, 13)))
    put("tu/T_node_labels.txt", "".join(f"{k}\n{k % 2}\n" for k in range(12)))
    put("tu/T_graph_labels.txt", "1\n2\n" * 6)
    command("train", "--graphs", "tu", *TRAIN, *ANSWER)
    put("tu/T_graph_labels.txt", "0\n" * 12)
    found = predicted(command, "--graphs", "tu")
    assert len(found) == 12 and set(found) <= {"1", "2"}


def test_a_column_of_new_nodes_is_not_taken_for_labels(command):
    flags = community_files()
    command("train", *flags, *TRAIN, *ANSWER)
    pd.read_csv("features.csv").assign(category=["p", "q"] * 15).to_csv("features.csv", index=False)
    found = predicted(command, *flags[:4])
    assert len(found) == 30 and set(found) <= {"team 0", "team 1", "team 2"}
