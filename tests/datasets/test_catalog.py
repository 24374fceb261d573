import collections
import hashlib
import io
import pickle
import shutil

import numpy as np
import pytest
from scipy import sparse

from gclfast.data.graph import Graph
from gclfast.datasets import downloads, npz
from gclfast.datasets.catalog import load_dataset
from gclfast.datasets.downloads import cache_root
from gclfast.errors import InputError
from support.processes import run_python
from support.server import served

__all__ = ["served"]
PHOTO = "amazon_electronics_photo.npz"


def generated_npz(column=2):
    arrays = {"labels": [0, 1, 0], "adj_shape": [3, 3], "attr_shape": [3, 20]}
    arrays |= {"adj_data": [1.0, 1.0], "adj_indices": [1, 2], "adj_indptr": [0, 1, 2, 2]}
    arrays |= {"attr_data": [3.0, 1.0], "attr_indices": [0, column], "attr_indptr": [0, 1, 1, 2]}
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def generated_planetoid():
    """510 known nodes, then test nodes 512 and 510; node 511 has no row, as in CiteSeer."""
    one_hot = np.eye(2)[np.arange(510) % 2]
    parts = {
        "allx": sparse.csr_matrix(np.ones((510, 2))),
        "tx": sparse.csr_matrix([[3.0, 1.0], [0.0, 2.0]]),
        "y": one_hot[:4],
        "ally": one_hot,
        "ty": one_hot[:2],
        "graph": collections.defaultdict(list, {0: [512, 512, 0], 511: [3]}),
    }
    files = {f"ind.cora.{name}": pickle.dumps(value, protocol=2) for name, value in parts.items()}
    return files | {"ind.cora.test.index": b"512\n510\n"}


def test_a_download_is_kept_and_read_again_offline(served, tmp_path):
    served[PHOTO] = generated_npz()
    load_dataset("photo", tmp_path)
    served.clear()
    graph = load_dataset("Photo", tmp_path)
    assert [path.name for path in (tmp_path / "Amazon/Photo/raw").iterdir()] == [PHOTO]
    assert graph.adjacency.toarray().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert graph.features.data.tolist() == [1, 1]


def test_planetoid_puts_test_rows_in_their_places(served, tmp_path):
    served.update(generated_planetoid())
    graph = load_dataset("cora", tmp_path)
    assert graph.features[509:].tolist() == [[0.5, 0.5], [0, 1], [0, 0], [0.75, 0.25]]
    assert graph.labels[509:].tolist() == [1, 1, -1, 0]
    assert [len(part) for part in graph.split] == [4, 500, 2]
    assert graph.edge_count == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "404"),
        ((generated_npz()[:200], 5000), "cut short by 4,800 bytes"),
        (b"\n<!DOCTYPE html><p>Sign in", "HTML page"),
        (generated_npz()[:200], "zip"),
    ],
    ids=["missing", "cut short", "html", "damaged"],
)
def test_a_failed_download_explains_itself_and_leaves_nothing(served, tmp_path, content, cause):
    served[PHOTO] = content
    with pytest.raises(InputError, match=cause) as failure:
        load_dataset("photo", tmp_path)
    assert f"{npz.URL}/{PHOTO}" in str(failure.value)
    assert str(tmp_path / "Amazon/Photo/raw" / PHOTO) in str(failure.value)
    assert not list((tmp_path / "Amazon/Photo/raw").iterdir())


def test_a_download_must_have_its_known_hash(served, tmp_path):
    genuine = generated_npz()
    downloads.SHA256[PHOTO] = hashlib.sha256(genuine).hexdigest()
    served[PHOTO] = generated_npz(column=3)
    with pytest.raises(InputError, match="SHA-256"):
        load_dataset("photo", tmp_path)
    assert not list((tmp_path / "Amazon/Photo/raw").iterdir())
    served[PHOTO] = genuine
    assert load_dataset("photo", tmp_path).node_count == 3


def test_a_read_only_root_is_left_alone(served, tmp_path):
    served[PHOTO] = generated_npz()
    tmp_path.chmod(0o555)
    assert load_dataset("photo", tmp_path).node_count == 3
    assert not list(tmp_path.iterdir())
    assert (cache_root() / "Amazon/Photo/raw" / PHOTO).exists()


@pytest.mark.parametrize(
    "content", [b"", b"junk", generated_npz()[:-40], generated_npz(column=99)], ids=range(4)
)
def test_a_damaged_file_is_named_and_kept(served, tmp_path, content):
    path = tmp_path / "Amazon/Photo/raw" / PHOTO
    path.parent.mkdir(parents=True)
    path.write_bytes(content)
    with pytest.raises(InputError, match=f"{PHOTO} is damaged"):
        load_dataset("photo", tmp_path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("part", "content", "cause"),
    [
        ("graph", pickle.dumps(print), "builtins.print, which is not data"),
        ("test.index", b"512\n", "differ in rows"),
        ("test.index", b"3\n510\n", "not a test node"),
        ("ally", pickle.dumps(np.eye(2), protocol=2), "allx and ally"),
    ],
)
def test_bad_planetoid_files_are_named(served, tmp_path, part, content, cause):
    served.update(generated_planetoid() | {f"ind.cora.{part}": content})
    with pytest.raises(InputError, match=cause):
        load_dataset("cora", tmp_path)


def test_the_synthetic_graph_is_like_physics():
    graph = load_dataset("synthetic", nodes=5000)
    assert 2 * graph.edge_count / 5000 == pytest.approx(14.4, rel=0.05)
    assert graph.features.nnz / 5000 == pytest.approx(33, rel=0.05)
    assert (graph.feature_count, len(set(graph.labels))) == (8415, 5)


@pytest.mark.parametrize(
    ("name", "folder", "counts"),
    [
        ("cora", "Planetoid/Cora", (2708, 5278, 1433)),
        ("citeseer", "Planetoid/CiteSeer", (3327, 4552, 3703)),
        ("pubmed", "Planetoid/PubMed", (19717, 44324, 500)),
        ("photo", "Amazon/Photo", (7650, 119081, 745)),
        ("computers", "Amazon/Computers", (13752, 245861, 767)),
        ("cs", None, (18333, 81894, 6805)),
        ("physics", None, (34493, 247962, 8415)),
    ],
)
def test_real_graphs_equal_pygs(data_root, tmp_path, name, folder, counts):
    graph = load_dataset(name, data_root)
    assert (graph.node_count, graph.edge_count, graph.feature_count) == counts
    if folder is None:
        assert sparse.issparse(graph.features)
        return
    from torch_geometric import datasets

    family, member = folder.split("/")
    (tmp_path / member / "raw").mkdir(parents=True)
    for path in (data_root / folder / "raw").iterdir():
        shutil.copyfile(path, tmp_path / member / "raw" / path.name)
    data = getattr(datasets, family)(str(tmp_path), member)[0]
    if family == "Planetoid":
        data.x /= data.x.sum(1, keepdim=True).clamp_min(1e-9)
    expected = type(graph).from_pyg(data)
    assert (graph.adjacency != expected.adjacency).nnz == 0
    assert abs(graph.features - expected.features).max() < 1e-6
    assert (graph.labels == expected.labels)[graph.labels >= 0].all()
    if family == "Amazon":
        assert graph.split is None
        return
    for nodes, mask in zip(
        graph.split, (data.train_mask, data.val_mask, data.test_mask), strict=True
    ):
        np.testing.assert_array_equal(nodes, np.flatnonzero(mask))


def test_karate_is_pygs_and_does_not_import_it():
    from torch_geometric.datasets import KarateClub

    found, expected = load_dataset("karate"), Graph.from_pyg(KarateClub()[0])
    assert (found.adjacency != expected.adjacency).nnz == 0
    assert (found.features != expected.features).nnz == 0
    np.testing.assert_equal([found.labels, *found.split], [expected.labels, *expected.split])
    printed = run_python("""
        import sys
        from gclfast import train
        train.main(["--dataset", "karate", "--epochs", "1"])
        HEAVY = "torch_geometric", "sklearn", "pandas", "sympy"
        print([name for name in HEAVY if name in sys.modules])
    """)
    assert printed.splitlines()[-1] == "[]"
