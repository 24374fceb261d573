"""Each column is taken by its kind, by any route, for nodes and collections, and after saving."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

import gclfast
from gclfast import Graph, GraphEmbedder, InputError, NodeEmbedder, read_collection, read_graph
from gclfast.features.nodes import Features, prepared
from support.samples import dense

pytestmark = pytest.mark.filterwarnings("ignore:The loss rose", "error::UserWarning")
COUNT, RANDOM = 100, np.random.default_rng(0)
ROWS = np.arange(COUNT)
RING = pd.DataFrame({"source": ROWS, "target": np.roll(ROWS, 1)})
ADJACENCY = sparse.coo_array((np.ones(COUNT), RING.to_numpy().T))
GENRES, WORDS = ["Drama", "Comedy", "Sci-Fi", "Film Noir"], [f"word{k}" for k in range(40)]
CHOSEN = [sorted(RANDOM.choice(GENRES, 1 + k % 3, replace=False).tolist()) for k in ROWS]
DAYS = pd.Series(
    pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(900, size=COUNT), "D")
)
TABLE = pd.DataFrame(
    {
        "age": np.where(ROWS == 5, np.nan, RANDOM.integers(18, 80, COUNT)),
        "member": RANDOM.choice(["yes", "no"], COUNT),
        "town": RANDOM.choice(["Oslo", "Rome", "Bern", None], COUNT),
        "genres": ["|".join(genres) for genres in CHOSEN],
        "joined": DAYS.dt.strftime("%B %d, %Y"),
        "price": [f"${price:,}" for price in RANDOM.integers(900, 3000, COUNT)],
        "bio": [" ".join(RANDOM.choice(WORDS, 9)) for _ in ROWS],
        "handle": [f"user_{k}" for k in ROWS],
        "account_id": RANDOM.permutation(10**6)[:COUNT],
    }
)


def read(table, **options):
    RING.map("{:03}".format).to_csv("edges.csv", index=False)
    table.rename("{:03}".format).to_csv("nodes.csv", index_label="id")
    return read_graph("edges.csv", "nodes.csv", **options)


def features(cells, **options):
    return dense(read(pd.DataFrame({"x": cells}), **options).features)


def model(**settings):
    return NodeEmbedder(width=8, epochs=2, device="cpu", **settings)


def test_the_notes_say_how_each_column_was_taken():
    notes = "\n".join(read(TABLE).notes)
    for words in (
        "'age', 'member' holds numbers",
        "'town' holds categories (3 features)",
        "'genres' holds lists (4 features)",
        "'joined' holds dates",
        "'price' holds numbers with units",
        "'bio' holds text (40 features)",
        "'handle', 'account_id' holds ids or names, and is left out",
    ):
        assert words in notes


def test_a_file_and_a_frame_give_the_same_embeddings():
    expected = model().fit_transform(read(TABLE))
    typed = TABLE.assign(genres=CHOSEN, joined=DAYS, member=TABLE.member == "yes")
    typed.rename("{:03}".format).rename_axis("id").to_parquet("nodes.parquet")
    for data in (
        (ADJACENCY, TABLE),
        (ADJACENCY, typed),
        (read_graph("edges.csv", "nodes.parquet"),),
    ):
        torch.testing.assert_close(model().fit_transform(*data), expected, atol=1e-4, rtol=0)


def test_a_saved_model_treats_a_few_new_rows_as_it_treated_training():
    fitted = model().fit(graph := read(TABLE))
    fitted.save("model")
    loaded = NodeEmbedder.load("model")
    assert loaded.schema == fitted.schema and torch.equal(
        loaded.transform(graph), fitted.transform(graph)
    )
    expected = dense(fitted.schema.prepare(graph).features)[:2]
    for schema in (loaded.schema, None):
        few = TABLE[:2].drop(columns="handle").iloc[:, ::-1].rename_axis("id")
        new = read_graph(pd.DataFrame({"source": [0], "target": [1]}), few, schema=schema)
        np.testing.assert_allclose(dense(loaded.schema.prepare(new).features), expected, atol=1e-6)
    empty = read(TABLE.assign(**dict.fromkeys(TABLE, None)), schema=loaded.schema)
    assert not dense(loaded.schema.prepare(empty).features).any()


@pytest.mark.parametrize(
    "write", ["|".join, "; ".join, ", ".join, str, lambda z: "{" + ",".join(z) + "}"]
)
def test_lists_in_any_notation(write):
    expected = [[genre in genres for genre in sorted(GENRES)] for genres in CHOSEN]
    assert ((features([*map(write, CHOSEN)]) > 0) == expected).all()


def test_declared_categories_are_split_only_if_they_are_lists():
    assert features(TABLE.genres, categorical="x").shape[1] == 4
    assert features(["Smith, Jo", "Lee, Al"] * 50, categorical="x").shape[1] == 2
    assert features(["Smith, Jo", "Lee, Al"] * 50, text_columns="x").shape[1] == 4


@pytest.mark.parametrize(
    "form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%y"]
)
def test_dates_in_any_notation(form):
    np.testing.assert_allclose(features(DAYS.dt.strftime(form)), features(DAYS), atol=1e-6)
    assert (np.diff(features(DAYS)[DAYS.argsort(), 0]) >= 0).all()


def test_dates_that_could_start_with_the_day_or_the_month_are_asked_about():
    with pytest.raises(InputError, match=r"'01/03/2020'.*whether the day or the month"):
        features(["01/03/2020", "02/04/2020"] * 50)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,200", "-$3.50", "($40)", "$1.5M"], [1200, -3.5, -40, 1.5e6]),
        (["1.200,50 €", "3,50 €", "0", "12 €"], [1200.5, 3.5, 0, 12]),
        (["5%", "12.5 %", "<1%", "100%"], [5, 12.5, 1, 100]),
        (["1.5K", "2M", "300", "10k"], [1500, 2e6, 300, 1e4]),
    ],
)
def test_numbers_with_a_unit(cells, values):
    assert features(cells * 25)[:4, 0].tolist() == values


def test_each_unit_has_its_own_feature():
    found = features(["90 min", "1 Season", "110 min", "3 Seasons"] * 25)
    assert found[:4].tolist() == [[90, 2, 1, 0], [100, 1, 0, 1], [110, 2, 1, 0], [100, 3, 0, 1]]


def test_a_word_among_numbers_is_named_with_remedies_that_work():
    cells = [*map(str, TABLE.age[6:].astype(int)), *"12345", "4O"]
    with pytest.raises(
        InputError, match=r"line 101: '4O' in column 'x' is not a number.*number_columns"
    ):
        features(cells)
    assert features(cells, number_columns="x")[-1, 0] == pytest.approx(
        np.mean([*map(int, cells[:-1])])
    )
    assert features(["0", "1", "2", "many"] * 25).shape[1] == 4


def test_a_category_of_integers_is_no_number():
    frame = pd.DataFrame({"shop": pd.Categorical(ROWS % 3 * 10)})
    frame.rename_axis("id").to_parquet("f")
    for graph in (
        Graph.from_scipy(ADJACENCY, frame),
        read_graph(RING, frame),
        read_graph(RING, "f"),
    ):
        assert graph.feature_count == 3


def test_a_table_of_ids_alone_leaves_the_features_to_the_edges():
    ids = TABLE[["handle", "account_id"]].assign(other=RANDOM.permutation(COUNT))
    assert torch.equal(
        model().fit_transform(read(ids)), model().fit_transform(read_graph("edges.csv"))
    )
    assert read(ids, number_columns="other").feature_names == ("other",)


def test_text_without_spaces_has_pairs_of_characters():
    cells = [f"今日は{'晴れ雨雪'[k % 4]}の日で{k}番目の記事を書きました" for k in ROWS]
    assert "今日" in Features.fit(read(pd.DataFrame({"x": cells}))).kinds[0].terms


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array, pd.DataFrame])
def test_one_wild_cell_hardly_changes_the_others(storage):
    def scaled(values):
        graph = Graph.from_scipy(ADJACENCY, storage(np.c_[values, np.eye(COUNT, 9)]))
        return dense(prepared(graph, model().config.preprocessing).features)[1:, 0]

    ages = RANDOM.uniform(18, 80, COUNT)
    for wild in (9999, -9999):
        assert 0.85 < scaled(np.r_[wild, ages[1:]]).std() / scaled(ages).std() < 1.05
    counts = RANDOM.lognormal(5, 3, COUNT)
    assert np.corrcoef(scaled(counts), np.log(counts[1:]))[0, 1] > 0.98


def test_many_words_do_not_drown_a_few_numbers():
    classes = ROWS % 2
    noise = [" ".join(f"w{k}" for k in RANDOM.integers(1000, size=200)) for _ in ROWS]
    table = pd.DataFrame(RANDOM.normal(3 * classes[:, None], size=(COUNT, 5))).add_prefix("x")
    z = model().fit_transform(sparse.eye_array(COUNT), table.assign(text=noise))
    assert abs(np.corrcoef(z[:, 0], classes)[0, 1]) > 0.9


def collection(table, **options):
    nodes = table.assign(graph=table.index // 4, id=table.index % 4)
    edges = pd.DataFrame({"graph": nodes.graph, "source": nodes.id, "target": (nodes.id + 1) % 4})
    return read_collection(edges, nodes, **options)


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_a_collection_takes_the_same_columns(preset):
    graphs = collection(TABLE)
    fitted = GraphEmbedder(preset=preset, width=8, epochs=1).fit(graphs)
    assert set(fitted.schema.names) == set(TABLE) - {"handle", "account_id"}
    fitted.save("model")
    loaded, expected = GraphEmbedder.load("model"), fitted.transform(graphs)
    few = TABLE[:4].drop(columns="handle")
    for new in (collection(few), collection(few, schema=loaded.schema), graphs[0]):
        torch.testing.assert_close(loaded.transform(new), expected[:1], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(loaded.transform(collection(few.assign(bio="word1"))), expected[:1])


def test_unique_names_in_a_collection_leave_the_degrees():
    assert GraphEmbedder(epochs=0).fit(collection(TABLE[["handle"]])).schema.source == "degree"


@pytest.mark.parametrize("holder", [pd.DataFrame, pd.DataFrame.to_numpy])
def test_a_copy_of_the_labels_in_a_container_is_not_scored(holder):
    labels = RANDOM.integers(2, size=COUNT)
    table = holder(pd.DataFrame({"noise": RANDOM.normal(size=COUNT), "churned": labels}))
    with pytest.warns(UserWarning, match="copy of the labels"):
        scores = gclfast.evaluate(model(), Graph.from_scipy(ADJACENCY, table, labels))
    assert scores["classes"]["baselines"]["raw_features"]["mean"] < 70


@pytest.fixture(scope="module")
def text_model():
    library = pytest.importorskip("sentence_transformers")
    try:
        return library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    except OSError:
        pytest.skip("all-MiniLM-L6-v2 cannot be downloaded")


def test_a_text_model_knows_words_that_training_never_saw(text_model):
    text_model.save("minilm")
    topics = ["The chef cooked soup number {}", "The striker scored goal number {}"]
    table = pd.DataFrame({"bio": [topics[k % 2].format(k) for k in ROWS]})
    alone = sparse.eye_array(COUNT)
    NodeEmbedder(text_model="minilm").fit(alone, table).save("model")
    loaded = NodeEmbedder.load("model")
    new = table.assign(bio=["A kitchen for baking bread", "A football match", *table.bio[2:]])
    z = loaded.transform(alone, new)
    assert loaded.schema.feature_count == 384
    towards_cooking = z[2::2].mean(0) - z[3::2].mean(0)
    assert (z[0] - z[1]) @ towards_cooking > 0.1 * towards_cooking.square().sum()
    assert (
        GraphEmbedder(epochs=0, text_model="minilm").fit(collection(table)).schema.feature_count
        == 384
    )


def test_a_text_model_needs_text():
    with pytest.raises(InputError, match="no column of the features holds any"):
        model(text_model="any").fit(ADJACENCY, TABLE[["age"]])
