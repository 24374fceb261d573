"""Text as people save it gives the graph of the clean files, or an error that settles the doubt."""

import gzip
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from gclfast import GclfastError, TextFormat, read_graph
from gclfast.answers.stored import read_embeddings
from support.samples import as_text, assert_same_graph, community_rows, dense, pairs_of, put


@pytest.fixture(autouse=True, params=[0, 10**9], ids=["as a large file", "as a small file"])
def parser_for_size(request, monkeypatch):
    monkeypatch.setattr("gclfast.files.tables.delimited._REGULAR_FROM", request.param)


def commas(text, separator):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", separator))


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def on_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


def with_line(line):
    def change(text):
        lines = text.splitlines(keepends=True)
        return "".join([*lines[:4], line(lines[0]) + "\n", *lines[4:]])

    return change


def padding(text):
    return "," * text.partition("\n")[0].count(",")


def headless(text):
    return text.partition("\n")[2]


def quoted(line, separator=","):
    return separator.join(f'"{cell}"' for cell in line.split(","))


def spaced(text):
    return re.sub(r"(team \d)", r'"\1"', text).replace(",", " ")


FORMS = {
    "tabs": lambda text: text.replace(",", "\t"),
    "semicolons": lambda text: text.replace(",", ";"),
    "pipes": lambda text: text.replace(",", "|"),
    "spaces": spaced,
    "aligned": each_line(lambda line: "  " + quoted(line, " \t  ") + " "),
    "decimal commas": lambda text: commas(text, ";"),
    "decimal commas, tabs": lambda text: commas(text, "\t"),
    "decimal commas, no header": lambda text: commas(headless(text), ";"),
    "decimal commas, spaces": lambda text: commas(spaced(text), " "),
    "decimal commas, spaces, no header": lambda text: commas(spaced(headless(text)), " "),
    "decimal commas, quoted": lambda text: each_line(quoted)(text).replace(".", ","),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "comments": lambda text: '# made, "today\n% and, checked\n' + text + "#end\n",
    "comment inside": with_line(lambda _: "# a, b, c"),
    "commented header": lambda text: "# " + text,
    "tightly commented header": lambda text: "#" + text,
    "blank rows": lambda text: "\n\n" + text.replace("\n", "\n\n"),
    "row of spaces": with_line(lambda _: "   "),
    "row of separators": with_line(padding),
    "ruled line": with_line(lambda _: "-----------"),
    "repeated header": with_line(str.strip),
    "title": lambda text: "Our survey of 2024\n\n" + text,
    "title with commas": lambda text: "Survey, spring, 2024, final, revised\n" + text,
    "padded title": lambda text: f"Survey{padding(text)}\n{padding(text)}\n{text}",
    "title, no header": lambda text: "Our survey\n" + headless(text),
    "metadata": lambda text: "Exported by,Kim\nVersion,3\n\n" + text,
    "psql's count": lambda text: text + "(30 rows)\n\nTime: 0.412 ms\n",
    "psql's count, padded": lambda text: f"{text}(30 rows){padding(text)}\n",
    "Oracle's count": lambda text: spaced(text) + "\n30 rows selected.\n",
    "SQL Server's count": lambda text: (
        text + "\n(30 rows affected)\n\nCompletion time: 2024-03-01T10:15:00.12+01:00\n"
    ),
    "MySQL's count": lambda text: text + "30 rows in set (0.01 sec)",
    "total": lambda text: text + "Total," + padding(text)[1:].replace(",", ",12") + "\n",
    "total twice": lambda text: text + "Total,Total" + padding(text)[1:].replace(",", ",$9") + "\n",
    "total further right": lambda text: f"{text},Summe{padding(text)[1:]}\n",
    "two totals": lambda text: f"{text}Subtotal{padding(text)}\nGrand Total{padding(text)}\n",
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "no header": headless,
    "upper case": on_header(str.upper),
    "spaces around cells": lambda text: text.replace(",", " , "),
    "quotes": each_line(quoted),
    "quotes after spaces": each_line(lambda line: quoted(line, ", ")),
    "separator at the end": each_line(lambda line: line + ","),
    "separator after the rows only": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "separator after the header only": on_header(lambda line: line + ","),
    "pandas index": lambda text: "".join(
        f"{index - 1 if index else ''},{line}\n" for index, line in enumerate(text.splitlines())
    ),
    "rows reversed": lambda text: as_text([[text.split("\n")[0]], *zip(text.split("\n")[:0:-1])]),
}


def read_all(change, prefix):
    texts = map(as_text, community_rows(prefix=prefix))
    files = [put(name, change(text)) for name, text in zip("efl", texts, strict=True)]
    return read_graph(*files, weight_column="last")


@pytest.mark.parametrize("prefix", ["é", ""], ids=["text ids", "numeric ids"])
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_graph(form, prefix):
    assert_same_graph(read_all(FORMS[form], prefix), read_all(str, prefix))


TRIANGLE = [("1", "2"), ("1", "3"), ("2", "3")]


@pytest.mark.parametrize(
    "text",
    [
        "when,target,note,source\nx,2,,1\ny,3,ok,2\nz,1,,3\n",
        "edge_id,node_1,node_2\n7,1,2\n8,2,3\n9,3,1\n",
        "Source Node;Target Node\n1;2\n2;3\n3;1\n",
        "buyer,seller\n1,2\n2,3\n3,1\n",
        ",0,1\n0,1,2\n1,2,3\n2,3,1\n",
        '"a" "b"\n"7" 1 2\n"8" 2 3\n"9" 3 1\n',
        "1 2 {}\n2 3 {}\n3 1 {}\n",
        "1 2 {'weight': 1, 'kind': 'a b'}\n2 3 {}\n3 1 {'weight': 2}\n",
        "1 2 # first\n2 3\n#7 8\n3 1\n",
        "1\t2\n2   3\n3 \t 1\n",
        "3\n1 2\n2 3\n3 1\n",
        "1 2\n2 3\n3 1\n(3 rows)\n",
        " u | v \n---+---\n 1 | 2\n 2 | 3\n 3 | 1\n(3 rows)\n\n",
        "from,to,weight\n1,2,1\n2,3,1\n3,1,1\nTotal,,3\n",
        "from,to,weight\n1,2,1\n2,3,1\n3,1,1\nSumme,3,3\n",
        "from,to\n1,2\n2,3\n3,1\nTotal,6\n",
        'from,to,note\n1,2,"two\n# lines"\n2,3,5" disk\n3,1,\n',
    ],
)
def test_edge_lists_of_other_tools(text):
    assert pairs_of(read_graph(put("e", text))) == TRIANGLE


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("a,b\n", [("a", "b")]),
        ("person,friend\nann,bo\n", [("ann", "bo")]),
        ("u,v\nv,w\n", [("u", "v"), ("v", "w")]),
        ("node1,node2\nnode3,node1\n", [("node1", "node2"), ("node1", "node3")]),
        ("p1,p2\np3,p4\n", [("p1", "p2"), ("p3", "p4")]),
        (
            "New York,San Jose\nSan Jose,El Paso\n",
            [("El Paso", "San Jose"), ("New York", "San Jose")],
        ),
        ('from,to\n"Lee, A","say ""hi"""\n', [("Lee, A", 'say "hi"')]),
        ("from,to\nTotal,a\na,b\nTotal,7\n", [("7", "Total"), ("Total", "a"), ("a", "b")]),
        ("from,to\na,b\nb,c\nTotal,c\n", [("Total", "c"), ("a", "b"), ("b", "c")]),
        ("from,to\nUp,1\nUp,3\nMean Girls,3\n", [("1", "Up"), ("3", "Mean Girls"), ("3", "Up")]),
        ("from to\n12 cats\n12 rows\n", [("12", "cats"), ("12", "rows")]),
        ("#a,#b\n#b,#c\n", [("#a", "#b"), ("#b", "#c")]),
        ("from,to\n# tags\n#a,b\nb,#c\n", [("#a", "b"), ("#c", "b")]),
        ("from,to\nC#,a;b\nF#,a;b\n", [("C#", "a;b"), ("F#", "a;b")]),
    ],
)
def test_rows_that_resemble_something_else_are_kept(text, pairs):
    assert pairs_of(read_graph(put("e", text))) == pairs


@pytest.mark.parametrize(
    ("text", "flag", "form", "edges"),
    [
        ("ann,bob\ncy,dee\ndee,eve\n", "--header edges=no", {"header": False}, 3),
        ("ann,bob\ncy,dee\ndee,eve\n", "--header edges=yes", {"header": True}, 2),
        ("from,to\nann,bob\n#cy,bob\n", "--comment none", {"comment": "none"}, 2),
        ("from,to\nann,bob\n#cy,bob\n", "--comment '#'", {"comment": "#"}, 1),
        ("3 3 2\n1 2\n2 3\n3 4\n", "--skip-rows", {"skip_rows": 1}, 3),
        ("1:2\n2:3\n", "--separator", {"separator": ":"}, 2),
        ("a 1,2\na 3,4\n", "--separator comma", {"separator": "comma", "header": False}, 2),
        ("from,to\nа,Ѓ\n".encode("cp1251"), "--encoding", {"encoding": "cp1251"}, 1),  # noqa: RUF001
    ],
)
def test_a_doubt_names_the_flag_that_settles_it(text, flag, form, edges):
    with pytest.raises(GclfastError, match=re.escape(flag)):
        read_graph(put("e", text))
    assert read_graph("e", formats={"edges": TextFormat(**form)}).edge_count == edges


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        ("# nothing\n\n", "no rows"),
        ("from,to\n", "no edge"),
        ("from,to\n1,1\n", "no edge"),
        ("from,to\n# c\n1,2\n2,3\n3\n", "line 5 has 1 cell"),
        ("from,to\n1,2\n2,3\n3,4,5\n", "line 4 has 3 cells"),
        ("1,2\n2,3,1\n3,4,1\n4,5,1\n", "the line '1,2' has 2 cells"),
        ("from,to\n1,2\n\n2,\n", "line 4 has no id"),
        ("from,to\n1,2\n2,3\nTotal,all\n", "line 4: .* summary or data. Delete"),
        ("from,to\n1,2\n2,3\nTotal,5\nAverage,2\n", "line 5: .* summary"),
        ("from,to\n1,2\n2,3\nTotal,5\nMax,3\n", "line 4: .* summary"),
        ("word,doc\nann,1\nbob,2\nsum,12\ntotal,14\n", "line 5: .* summary"),
        ("memo,n,from,to\na,1,4,8\nb,2,8,9\nSubtotal,77.5,4,9\n", "line 4: .* --comment none"),
        (",a,b,Total\na,0,1,1\nb,1,0,1\nTotal,1,1,2\n", "line 4: .* summary"),
        ("from,to\n1,2\n#REF!,2\n", "line 3 has the spreadsheet error"),
        ('from,to\n1,2\n2,"3\n3,4\n', "line 3 has a quotation mark"),
        ("from,to\né,ü\nö,".encode() + b"\xe9\n", "(?i)line 3 is not valid UTF-8"),
        ("0,1,0,0,1\n0,0,1,0,0\n0,1,0,1,0\n0,0,1,0,1\n1,0,0,1,0\n", "adjacency matrix"),
        ("0 1 2 3 4 5 6 7 8\n1 2 3 4 5 6 7 8 0\n", "transposed"),
        ("id,ewe,ram\n1,5,6\n2,6,7\n", "--source-column"),
        (gzip.compress(b"1,2\n" * 99)[:-9], "damaged gzip"),
        (pickle.dumps([(1, 2)]), "pickle"),
        (b"PK\x03\x04 and so on", "workbook"),
        ("<!DOCTYPE html>\n<html>", "web page"),
        ('{"links": []}', "is JSON"),
        (bytes(range(256)), "UTF-8|NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_is_refused_with_its_cause(content, cause):
    with pytest.raises(GclfastError, match=cause):
        read_graph(put("e", content))


def test_a_node_named_total_keeps_its_features():
    edges = put("e", "from,to\nTotal,a\na,b\n")
    graph = read_graph(edges, put("f", "id,x\na,1\nb,2\nTotal,3\n"))
    assert dict(zip(graph.ids, graph.features[:, 0], strict=True)) == {"a": 1, "b": 2, "Total": 3}


def test_without_comments_every_row_is_data():
    edges = put("e", "from,to\na,b\nb,c\nTotal,7\n")
    graph = read_graph(edges, formats={"edges": TextFormat(comment="none")})
    assert sorted(graph.ids) == ["7", "Total", "a", "b", "c"]


def test_a_quoted_cell_may_look_like_a_databases_footer():
    notes = "".join(f'{k},"Concert, front row\nTime: 19:00\nHall {k % 2}"\n' for k in (1, 2, 3))
    graph = read_graph(put("e", "from,to\n1,2\n2,3\n"), put("f", "id,note\n" + notes))
    assert graph.node_count == 3 and graph.has_features


def test_a_runs_own_embeddings_have_no_footer():
    ids = ["a", "b", "mean", "total"]
    put("embeddings.csv", as_text([("id", "z0"), *zip(ids, range(4), strict=True)]))
    assert read_embeddings(Path("embeddings.csv"))[0].tolist() == ids


@pytest.mark.parametrize("path", ["absent.csv", "."])
def test_an_unreadable_path(path):
    with pytest.raises(GclfastError, match="Cannot read"):
        read_graph(path)


def values_read(cells, separator=";", **form):
    put("e", "from,to\na,b\nb,c\n")
    put("f", as_text([("id", "x"), *zip("abc", cells, strict=True)], separator))
    graph = read_graph("e", "f", formats={"features": TextFormat(**form)})
    return dense(graph.features)[:, 0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "1.000", "7"], [1234.5, 1000, 7]),
        (["1,234.5", "1,000", "7"], [1234.5, 1000, 7]),
        (["1 234", "2\u00a0000,5", "1'000"], [1234, 2000.5, 1000]),
        (["1.234", "2.345", "3.456"], [1.234, 2.345, 3.456]),
        (["1E3", "\u22125", "+2,5e2"], [1000, -5, 250]),
        (["TRUE", "no", "Yes"], [1, 0, 1]),
        (["2", "N/A", "4"], [2, 3, 4]),
        (["2", "", "4"], [2, 3, 4]),
    ],
)
def test_notations_of_numbers(cells, values):
    np.testing.assert_allclose(values_read(cells), values, rtol=1e-4)


@pytest.mark.parametrize(("mark", "other"), [",.", ".,"])
def test_three_digits_after_a_mark_need_the_flag(mark, other):
    cells = [f"1{mark}234", "5", f"2{mark}500"]
    with pytest.raises(GclfastError, match=r"line 2: .* --decimal"):
        values_read(cells)
    np.testing.assert_allclose(values_read(cells, decimal=mark), [1.234, 5, 2.5], rtol=1e-4)
    np.testing.assert_allclose(values_read(cells, decimal=other), [1234, 5, 2500], rtol=1e-4)


@pytest.mark.parametrize(
    ("cells", "separator", "cause"),
    [
        (["1,5", "2.5", "3"], ";", "decimal comma"),
        (["1", "inf", "3"], ";", "line 3: 'inf' .* infinite"),
        (["1", "1e999", "3"], ";", "infinite"),
        (["1", "2", "3 kg"], ";", "line 4: '3 kg' .* Correct it"),
        (["1,5", "2,5", "3,5"], ",", "has 2 cells, but the rows below it have 3"),
    ],
)
def test_numbers_that_cannot_be_read(cells, separator, cause):
    with pytest.raises(GclfastError, match=cause):
        values_read(cells, separator)
