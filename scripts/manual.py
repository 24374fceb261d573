"""Supplies the generated parts of docs/api.md and docs/settings.md, whose cog markers call it.

python -m cogapp -I scripts -Pr docs/api.md docs/settings.md
"""

import inspect
import re
from dataclasses import fields
from functools import cache
from pathlib import Path

import griffe
import griffe2md

import gclfast
from gclfast.commands.flags import flag_of
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.settings import keyword_of

# The classes' other methods lack a leading underscore only because other modules call them.
METHODS = """
    forward update compute from_pyg from_networkx from_scipy from_arrays to_pyg
    fit transform fit_transform embed factor_probabilities save load get_params set_params
    summary to_frame similar predict_labels communities suggest_links
""".split()  # noqa: SIM905
STYLE: griffe2md.ConfigDict = {
    "heading_level": 3,
    "line_length": 100,
    "show_bases": False,
    "show_object_full_path": False,
    "show_root_full_path": False,
    "show_root_members_full_path": False,
    "summary": False,
}


@cache
def _package() -> griffe.Object | griffe.Alias:
    root = Path(__file__).parents[1]
    options: griffe.GoogleOptions = {"returns_multiple_items": False, "warnings": False}
    return griffe.load(
        "gclfast", search_paths=[root], docstring_parser="google", docstring_options=options
    )


def _add_declared_options(item: griffe.Object | griffe.Alias, loaded: object) -> None:
    """griffe reads the source, which lacks what files/options.py adds from its declarations."""
    item.docstring.value = inspect.getdoc(loaded)
    function = item["__init__"] if item.is_class else item
    written = {parameter.name: parameter for parameter in function.parameters}
    parameters = [written["self"]] if item.is_class else []
    for name, each in inspect.signature(loaded).parameters.items():
        parameter = written.get(name) or griffe.Parameter(
            name, annotation=each.annotation, kind=griffe.ParameterKind.keyword_only
        )
        parameter.default = None if each.default is each.empty else repr(each.default)
        parameters.append(parameter)
    function.final_target.parameters = griffe.Parameters(*parameters)


def _entry(name: str) -> str:
    item, loaded = _package()[name], getattr(gclfast, name)
    if loaded.__module__.startswith("gclfast.files."):
        _add_declared_options(item, loaded)
    methods = [method for method in METHODS if method in item.all_members]
    for part in (item, *(item[method] for method in methods)):
        # griffe makes a code block only of a section with the plural title.
        part.docstring.value = part.docstring.value.replace("Example:", "Examples:")
    # A configuration's signature would repeat docs/settings.md.
    style = {"members": methods or False, "merge_init_into_class": not name.endswith("Config")}
    text = griffe2md.render_object_docs(item, STYLE | style)
    # Types and attributes link to anchors that only a page of the whole package would have.
    text = re.sub(r"\[([\w.*]+)\]\(#[\w.]+\)", r"\1", text)
    # Only `help` lists the settings below an embedder's arguments.
    text = text.replace("The keywords below", "The [settings](settings.md)")
    return text.replace("****settings", r"**\*\*settings").replace("#### `", f"#### `{name}.")


def reference(*modules: str) -> None:
    """Print an index and the entries of the public names that these modules define."""
    prefixes = tuple(f"gclfast.{module}" for module in modules)
    names = [n for n in gclfast.__all__ if getattr(gclfast, n).__module__.startswith(prefixes)]
    index = ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
    print(re.sub(r"\n{3,}", "\n\n", "\n\n".join([index, *map(_entry, names)])))


def settings(embedder: type[AnyEmbedder]) -> None:
    """Print a table for each group of an embedder's settings, with their values in each preset."""
    groups: dict[str, list[str]] = {}
    for field in fields(embedder().config):
        keyword, meaning = keyword_of(field.name), field.metadata["help"].replace("|", r"\|")
        best = embedder.best_settings.get(field.name, field.default)
        paper = "" if best == field.default else f"`{field.default}`"
        row = f"| `{keyword}` | `{flag_of(keyword)}` | `{best}` | {paper} | {meaning} |"
        groups.setdefault(field.metadata["group"], []).append(row)
    for title, rows in groups.items():
        print(f"### {title.capitalize()}\n\n| Keyword | Flag | Default | In `paper` | Meaning |")
        print("|---|---|---|---|---|", *rows, "", sep="\n")
