"""Imports run one way: a part of the package may import only from the layers below its own."""

import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "gclfast"
LAYERS = [
    "errors version",
    "runtime",
    "data",
    "files",
    "reference",
    "ops",
    "backend",
    "statistics loss nn",
    "features",
    "datasets answers",
    "models",
    "scores",
    "pipeline",
    "studies",
    "commands",
    "train embed study info __main__ __init__",
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer.split()}


def _dotted(path, package):
    return ".".join(path.relative_to(package).with_suffix("").parts)


def _imports(package):
    """The modules that each module imports, also within functions and for type checking."""
    paths = {_dotted(path, package): path for path in package.rglob("*.py")}

    def module_of(name):
        parts = name.split(".")[1:]
        heads = (parts[:length] for length in range(len(parts), -1, -1))
        names = (".".join(head + tail) for head in heads for tail in ([], ["__init__"]))
        return next(name for name in names if name in paths)

    graph = {}
    for module, path in paths.items():
        names = []
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                names += [f"{node.module}.{alias.name}" for alias in node.names]
        graph[module] = {module_of(name) for name in names if name.split(".")[0] == "gclfast"}
    return graph


def _upward(graph):
    return [
        f"{module} imports {other}"
        for module, imported in graph.items()
        for other in imported
        if (own := module.split(".")[0]) != (its := other.split(".")[0])
        and HEIGHTS[its] >= HEIGHTS[own]
    ]


def _cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


def test_parts_import_only_from_lower_layers():
    graph = _imports(PACKAGE)
    assert {module.split(".")[0] for module in graph} == set(HEIGHTS)
    assert _upward(graph) == []


def test_the_containers_and_the_readers_load_no_kernels():
    imported = _imports(PACKAGE)
    readers = [module for module in imported if module.split(".")[0] in ("data", "files")]
    parts = {other.split(".")[0] for module in readers for other in imported[module]}
    assert parts == {"errors", "runtime", "data", "files"}


def test_no_modules_import_each_other():
    graph = _imports(PACKAGE)
    assert "models.nodes.trainer" in graph["models.nodes.embedder"]
    assert _cycle(graph) == set()


def test_the_check_sees_a_cycle_within_a_part(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a.py").write_text("from gclfast.data import b")
    (tmp_path / "data/b.py").write_text("import gclfast.data.c")
    (tmp_path / "data/c.py").write_text("from gclfast.data.a import name")
    assert _cycle(_imports(tmp_path)) == {"data.a", "data.b", "data.c"}


def test_the_check_sees_an_import_inside_a_function(tmp_path):
    (tmp_path / "loss.py").write_text("from gclfast import errors")
    (tmp_path / "errors.py").write_text("def late():\n    from gclfast.loss import TwoViewLoss")
    assert _upward(_imports(tmp_path)) == ["errors imports loss"]
