"""Each column is taken by its kind, by any route, for nodes and collections, and after saving."""

from dataclasses import replace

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


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["(32.8)", "40.7", "(53.7)", "12.0"], [-32.8, 40.7, -53.7, 12]),
        (["$1,242.00", "$(5,935.00)", "$3.00", "$7.00"], [1242, -5935, 3, 7]),
        (["32.8-", "40.7", "1.5-", "2"], [-32.8, 40.7, -1.5, 2]),
        (["950", "1.2K", "35K", "2K"], [950, 1200, 35000, 2000]),
        (["950 €", "1.200 €", "25.000 €", "5 €"], [950, 1200, 25000, 5]),
        (["Rs. 28,308", "Rs. 1,200", "Rs. 5", "Rs. 70"], [28308, 1200, 5, 70]),
        (["3622 sq ft", "80 sq ft", "900 sq ft", "75 sq ft"], [3622, 80, 900, 75]),
        (["1h 58m", "45 min", "2h 1m", "3 min"], [118, 45, 121, 3]),
        (["4.3/10", "7/10", "1.5/10", "9/10"], [4.3, 7, 1.5, 9]),
        (["0", "0", "$1.99", "0"], [0, 0, 1.99, 0]),
    ],
)
def test_numbers_as_offices_write_them(cells, values):
    np.testing.assert_allclose(features(cells * 25)[:4], np.c_[values], rtol=1e-6)


@pytest.mark.parametrize("cells", [["<=50K", ">50K"], ["<65", "65+"], ["<30", ">30", "NO", "NO"]])
def test_ranges_are_categories(cells):
    assert features(cells * (COUNT // len(cells))).shape[1] == len({*cells})


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S CEST",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d-%b-%y %I.%M.%S.000000 %p",
        "%d.%m.%y",
        "%d%b%Y",
        "%B %d, %Y at %I:%M %p",
        "%d/%b/%Y:%H:%M:%S +0000",
    ],
)
def test_dates_as_programs_write_them(form):
    np.testing.assert_allclose(features(DAYS.dt.strftime(form)), features(DAYS), atol=1e-6)


def test_a_short_year_of_birth_is_in_the_past():
    assert (np.diff(features(["3/15/55", "3/15/99", "3/15/04", "3/15/20"] * 25)[:4, 0]) > 0).all()


@pytest.mark.parametrize(
    ("trained", "same"),
    [(DAYS, DAYS.dt.strftime("%d/%m/%Y")), (TABLE.genres, map(";".join, CHOSEN))],
)
def test_new_data_may_have_another_notation(trained, same):
    fitted = Features.fit(graph := read(pd.DataFrame({"x": trained})))
    expected = dense(fitted.prepare(graph).features)
    new = read(pd.DataFrame({"x": [*same]}), schema=fitted)
    np.testing.assert_allclose(dense(fitted.prepare(new).features), expected)


@pytest.mark.parametrize(
    "write",
    [
        lambda items: ";".join(f"I often watch films of {item}" for item in items),
        lambda items: f"c({', '.join(map(repr, items))})" if len(items) > 1 else items[0],
    ],
)
def test_lists_of_surveys_and_of_r(write):
    assert features([*map(write, CHOSEN)]).shape[1] == 4


def test_vectors_may_have_gaps_and_phone_numbers_are_none():
    vectors = pd.DataFrame({"x": [None, *RANDOM.normal(size=(COUNT - 1, 16))]})
    from_file, from_frame = read(vectors).features, Graph.from_scipy(ADJACENCY, vectors).features
    np.testing.assert_allclose(from_file, from_frame, atol=1e-5)
    assert from_file.shape == (COUNT, 16)
    for form in ("+49 400 514{:04}", "555 123 {:04}"):
        assert "x[0]" not in (read(pd.DataFrame({"x": map(form.format, ROWS)})).schema.names or ())


def test_a_wild_cell_does_not_wipe_out_a_rare_flag():
    flags = pd.DataFrame({"x": np.r_[9999, np.ones(9), np.zeros(COUNT - 10)]})
    assert dense(prepared(read(flags)).features)[1, 0] > 0.5


def test_gaps_in_a_skewed_column_survive_pyg():
    skewed = np.where(ROWS % 3, RANDOM.lognormal(0, 3, COUNT), np.nan)
    fitted = model().fit(graph := read(TABLE[["age"]].assign(skewed=skewed)))
    torch.testing.assert_close(
        fitted.transform(graph.to_pyg()), fitted.transform(graph), atol=1e-4, rtol=0
    )


def test_a_copy_of_the_labels_never_reaches_a_model_again():
    labels = RANDOM.integers(3, size=COUNT)
    graph = Graph.from_scipy(ADJACENCY, np.c_[RANDOM.normal(size=(COUNT, 4)), labels], labels)
    with pytest.warns(UserWarning, match="copy of the labels"):
        result = gclfast.run(NodeEmbedder(preset="paper", width=8, epochs=0), graph, tasks=[])
    np.testing.assert_allclose(result.model.transform(graph), result.embeddings, atol=1e-6)
    later = replace(read(TABLE[["age"]].assign(copy=labels)), labels=labels)
    with pytest.warns(UserWarning, match="'copy' as a copy of the labels"):
        gclfast.run(NodeEmbedder(width=8, epochs=0), later, tasks=[])


def test_words_and_fractions_as_labels_of_a_matrix():
    words = Graph.from_scipy(ADJACENCY, None, np.array(["b", "a", None, "b"] * 25))
    assert (words.labels[:4].tolist(), words.class_names) == ([1, 0, -1, 1], ("a", "b"))
    numbers = Graph.from_scipy(ADJACENCY, None, values := RANDOM.normal(size=COUNT))
    assert numbers.labels is None and np.array_equal(numbers.targets, values)
