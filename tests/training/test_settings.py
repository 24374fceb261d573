import ast
import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import gclfast
from gclfast.errors import naming_flags
from gclfast.models.settings import keyword_of

KINDS = [
    (gclfast.NodeEmbedder, gclfast.NodeConfig),
    (gclfast.GraphEmbedder, gclfast.GraphConfig),
]


@pytest.mark.parametrize(("embedder", "config"), KINDS)
def test_help_shows_every_setting(embedder, config):
    parameters = inspect.signature(embedder).parameters
    for field in dataclasses.fields(config):
        assert parameters[field.name].default == field.default
        assert f"    {field.name}: {field.metadata['help']}" in embedder.__doc__


@pytest.mark.parametrize("config", [gclfast.NodeConfig, gclfast.GraphConfig])
@pytest.mark.parametrize("value", [-1, float("nan"), True, "unknown"])
def test_every_setting_refuses_a_bad_value_by_its_name(config, value):
    # Only an embedder can tell which devices and text models there are.
    unchecked = {"device", "text_model"} if value == "unknown" else {"device"}
    for name in {field.name for field in dataclasses.fields(config)} - unchecked:
        with pytest.raises(gclfast.InputError, match=f"{keyword_of(name)}.* must be"):
            config(**{name: value})


def test_a_message_names_the_keyword_in_python_and_the_flag_in_a_command():
    with pytest.raises(gclfast.InputError, match=r"^edge_drop must be"):
        gclfast.NodeEmbedder(edge_drop=2)
    with naming_flags(), pytest.raises(gclfast.InputError, match=r"^--edge-drop must be"):
        gclfast.NodeEmbedder(edge_drop=2)


def test_saving_to_a_bad_path_names_no_flag(tmp_path):
    (tmp_path / "file").touch()
    model = gclfast.NodeEmbedder(width=4, epochs=0).fit(gclfast.load_dataset("karate"))
    with pytest.raises(gclfast.InputError) as caught:
        model.save(tmp_path / "file" / "model")
    assert "--" not in str(caught.value)


def _messages(tree):
    """Yield the strings that are neither docstrings nor worded for a command."""
    exempt = [
        node.value
        for node in ast.walk(tree)
        if (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        or (isinstance(node, ast.keyword) and node.arg == "command")
    ]
    skipped = {inner for node in exempt for inner in ast.walk(node)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node.value


def test_only_the_commands_spell_out_flags():
    package = Path(gclfast.__file__).parent
    spelled = {
        (str(path.relative_to(package)), text)
        for path in package.rglob("*.py")
        if path.parent.name != "commands" and path.name != "__main__.py"
        for text in _messages(ast.parse(path.read_text()))
        if re.search(r"(?<![\w-])(?<!gclfast info )--[a-z]", text)
    }
    assert spelled == set()
