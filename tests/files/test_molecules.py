"""Molecules as chemists have them. The files in cases/ are made up."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

from gclfast import GraphEmbedder, InputError, read_collection
from support.samples import put

CASES = Path(__file__).parent / "cases"
SMALL = ["--encoder-width", 8, "--width", 16, "--epochs", 0]


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("chembl.csv", 30, "CHEMBL900"),
        ("chembl-named.csv", 10, "CHEMBL900"),
        ("molecules.sdf", 5, "m0"),
        ("comma.smi", 12, "m0"),
        ("plain.smi.gz", 10, "Z0"),
        ("cx.smi", 4, "ala"),
    ],
)
def test_files_need_no_flag(name, count, first):
    molecules = read_collection(CASES / name)
    assert (len(molecules), molecules.graph_ids[0]) == (count, first)


def test_an_sdf_file_gives_the_molecules_of_their_smiles():
    text = (CASES / "molecules.sdf").read_bytes()
    put("m.gz", gzip.compress(text.replace(b"\n", b"\r\n")))
    found = read_collection("m.gz", label_column="y", label_kind="numbers")
    assert found.targets[0] == 0.5
    expected = read_collection(pd.DataFrame({"smiles": ["Cc1ccccc1"]}))
    assert found[0].digest() == expected.digest()


def test_numbers_after_a_name_are_columns():
    found = read_collection(
        put("m.smi", "CCO eth 1.5\nCCN amine -2\n"), label_column=3, label_kind="numbers"
    )
    assert (found.graph_ids.tolist(), found.targets.tolist()) == (["eth", "amine"], [1.5, -2])


def test_repeated_measurements_give_their_median():
    found = read_collection(CASES / "chembl-named.csv", label_column="pChEMBL Value")
    assert found.targets[0] == 3.51
    assert any("differ in 'pChEMBL Value', 'Target ChEMBL ID'" in note for note in found.notes)


def test_a_bound_stands_for_its_value():
    found = read_collection(CASES / "censored.csv", label_column="y")
    assert found.labels is None and np.nanmax(found.targets) == 9
    put("m.csv", (CASES / "censored.csv").read_text().replace(">9", "inactive"))
    with pytest.raises(InputError, match=r"line .*'inactive' in column 'y'"):
        read_collection("m.csv", label_column="y")


def test_a_few_rows_that_do_not_parse_are_listed(command, without_plots):
    flags = ["--graphs", CASES / "bad-smiles.csv", "--label-column", "y", *SMALL, "--out", "run"]
    assert command("train", *flags)["graphs"] == 30
    skipped = pd.read_csv("run/skipped.csv")
    assert skipped["id"].tolist() == ["bad", "none"] and skipped["place"][0].startswith("line ")


def test_a_huge_molecule_is_refused_before_it_is_parsed():
    with pytest.raises(InputError, match="longer than 5,000 characters"):
        read_collection(pd.DataFrame({"smiles": ["C" * 100_000]}))


def test_isotopes_are_not_read():
    molecules = read_collection(
        pd.DataFrame({"smiles": ["Cc1ccccc1", "[2H]C([2H])([2H])c1ccccc1", "CCO"]})
    )
    z = GraphEmbedder(epochs=0).fit_transform(molecules)
    assert (z[0] - z[1]).abs().max() < 1e-4


def test_no_scaffold_is_in_two_parts_of_the_split():
    rings = ["c1ccccc1"] * 10 + [f"C1{'C' * size}1" for size in range(2, 12)] * 2
    smiles = [f"{'C' * (1 + k % 7)}{'O' * (k > 19)}{ring}" for k, ring in enumerate(rings)]
    split = read_collection(pd.DataFrame({"smiles": smiles}), scaffold_split=True).split
    assert sorted(np.concatenate(split)) == [*range(30)] and len(split.train) == 24
    parts = [{MurckoScaffoldSmiles(smiles[k]) for k in part} for part in split]
    assert sum(map(len, parts)) == 11 and parts[2]
    with pytest.raises(InputError, match="1 scaffold"):
        read_collection(pd.DataFrame({"smiles": ["CC", "CCO"]}), scaffold_split=True)


def test_the_attributes_of_tu_graphs_are_their_targets():
    Path("tu").mkdir()
    put("tu/T_A.txt", "1,2\n3,4\n"), put("tu/T_graph_indicator.txt", "1\n1\n2\n2\n")
    put("tu/T_graph_attributes.txt", "3\n4\n")
    assert read_collection("tu").targets.tolist() == [3, 4]
    put("tu/T_graph_attributes.txt", "3,0.5\n4,1.5\n")
    assert read_collection("tu").targets is None
    assert read_collection("tu", label_column=2).targets.tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("CCO Compound 1\nCCN Compound 2\nCCC Compound 3\n", [f"Compound {k}" for k in "123"]),
        ("CCO 0\nCCN 1\nCCC 0\n", ["0", "1", "2"]),
        ("CCO a\nCCN\nCCC c\n", ["a", "row 2", "c"]),
        ("CCO a 7.1\nCCN b NA\nCCC c 2\n", ["a", "b", "c"]),
        ("smiles name\nCCO ethyl alcohol\nCCN b\nCCC c\n", ["ethyl alcohol", "b", "c"]),
    ],
)
def test_names_after_smiles(text, ids):
    assert read_collection(put("m.smi", text)).graph_ids.tolist() == ids


def test_repeated_records_of_an_sdf_file_are_one_molecule():
    text = (CASES / "molecules.sdf").read_text().replace("$$$$\n", "$$$$\n\n")
    assert read_collection(put("m.sdf", text * 2)).graph_ids.tolist() == [f"m{k}" for k in range(5)]


def test_labels_in_several_units_are_refused():
    columns = {"smiles": ["C" * k for k in range(1, 7)], "Standard Value": np.arange(6) + 0.5}
    table = pd.DataFrame(columns | {"Standard Units": ["nM", "%"] * 3})
    with pytest.raises(InputError, match="have the units '%', 'nM'"):
        read_collection(table, label_column="Standard Value")


def test_a_model_of_a_file_without_a_header_finds_the_smiles_by_name():
    model = GraphEmbedder(epochs=0).fit(read_collection(put("m.smi", "CCO a\nCCN b\n")))
    new = read_collection(put("n.csv", "name,smiles\nCO,CCCC\n"), schema=model.schema)
    assert new.node_count == 4
