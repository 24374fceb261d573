"""Supplies the generated parts of docs/api.md and docs/settings.md, whose cog markers call it.

python -m cogapp -I scripts -Pr docs/api.md docs/settings.md
"""

import argparse
import ast
import inspect
import re
import textwrap
from dataclasses import fields
from operator import attrgetter
from types import ModuleType
from typing import Any

import gclfast
from gclfast.commands.flags import flag_of
from gclfast.files.options import ReadOptions
from gclfast.models.embedder import AnyEmbedder
from gclfast.models.settings import keyword_of

# The classes' other methods lack a leading underscore only because other modules call them.
METHODS = """
    forward update compute from_pyg from_networkx from_scipy from_arrays
    fit transform fit_transform embed factor_probabilities to_pyg save load get_params set_params
    summary to_frame similar predict_labels communities suggest_links
""".split()  # noqa: SIM905
# The other examples only show a call and its value. `help` has them all.
EXAMPLES = ("CKA", "NodeEmbedder", "GraphEmbedder", "Progress", "StopTraining", "Embeddings", "run")
# Users get these classes from a function, or give their fields as an embedder's keywords.
NOT_CALLED = ("Collection", "Embeddings", "Graph", "GraphConfig", "NodeConfig", "Result")
# The page says these once, above its entries.
SAID_ONCE = (
    'backend: "auto", "native" or "torch".',
    "A differentiable scalar for floating-point tensors, otherwise a float.",
)
READERS = {gclfast.read_graph: "graph", gclfast.read_collection: "collection"}
WIDTH = 120
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Settings|Example):\n", re.MULTILINE)


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    # Markdown would take a line that starts with a formula's sign for an item of a list.
    joined = re.sub(r" (?=[-+*>] )", "\0", " ".join(text.split()))
    return textwrap.fill(
        joined,
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def _bullet(text: str, depth: int) -> str:
    return _wrapped(text, "  " * depth + "- ", "  " * (depth + 1))


def _sections(item: Any) -> dict[str, str]:
    """Return the parts of a Google docstring by their titles. The description has the title ""."""
    # Only `help` lists the settings below an embedder's arguments.
    text = (inspect.getdoc(item) or "").replace("The keywords below", "The [settings](settings.md)")
    description, *rest = _SECTION.split(text)
    parts = zip(rest[::2], rest[1::2], strict=True)
    return {"": description} | {title: textwrap.dedent(body).strip() for title, body in parts}


def _items(section: str) -> list[str]:
    return [" ".join(item.split()) for item in re.split(r"\n(?=\S)", section) if item]


def _types(item: Any) -> dict[str, str]:
    """Return the annotations as the source has them, since `inspect` expands each alias."""
    function = item.__init__ if inspect.isclass(item) else item
    found = {
        name: each.annotation if isinstance(each.annotation, str) else ""
        for name, each in inspect.signature(item).parameters.items()
    }
    if inspect.isroutine(function) and hasattr(function, "__code__"):
        function = inspect.unwrap(function)
        if function.__code__.co_filename.endswith(".py"):  # A dataclass's __init__ has no source.
            [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
            written = (*definition.args.args, *definition.args.kwonlyargs)
            found |= {each.arg: ast.unparse(each.annotation) for each in written if each.annotation}
    return {name: text.replace("'", "") for name, text in found.items()}


def _signature(name: str, item: Any) -> str:
    parameters = [*inspect.signature(item).parameters.values()]
    if inspect.isclass(item) and hasattr(item, "best_settings"):
        documented = [entry.partition(":")[0] for entry in _items(_sections(item)["Args"])]
        parameters = [each for each in parameters if each.name in documented]
        parameters.append(inspect.Parameter("settings", inspect.Parameter.VAR_KEYWORD))
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}".replace("'", '"')


def _arguments(item: Any) -> list[str]:
    """Return the text of each bullet. A type is shown unless the default or the text implies it."""
    entries = [entry for entry in _items(_sections(item).get("Args", "")) if entry not in SAID_ONCE]
    flagged = ReadOptions.declared(READERS[item]) if item in READERS else {}
    texts, after_shape = [], False
    for name, meaning in (entry.split(": ", 1) for entry in entries):
        if name in flagged:
            continue
        kind = _types(item).get(name, "").removesuffix(" | None")
        text = f"`{name}` (`{kind}`)" if re.search(r"\b(?!Any)[A-Z]", kind) else f"`{name}`"
        # The shapes of a statistic's inputs share a bullet.
        is_shape = name in ("x", "y", "z", "a", "b")
        start = f"{texts.pop()} " if is_shape and after_shape else ""
        texts.append(f"{start}{text}: {meaning}")
        after_shape = is_shape
    if flagged:
        texts.append("The other keywords are described as [flags](settings.md#gclfast-train).")
    return texts


def _details(item: Any, depth: int) -> list[str]:
    """Return a bullet for each argument and attribute, and for the result and the errors."""
    sections, texts = _sections(item), _arguments(item)
    for entry in _items(sections.get("Attributes", "")):
        texts.append("`.{}`: {}".format(*entry.split(": ", 1)))
    if (result := " ".join(sections.get("Returns", "").split())) and result not in SAID_ONCE:
        texts.append(f"Returns: {result}")
    for entry in _items(sections.get("Raises", "")):
        if not entry.startswith("ValueError"):
            texts.append("Raises `{}`: {}".format(*entry.split(": ", 1)))
    return [_bullet(text, depth) for text in texts]


def _methods(item: Any) -> dict[str, Any]:
    """Return those that gclfast has documented, and so none that torch has."""
    found = {name: getattr(item, name) for name in METHODS if hasattr(item, name)}
    return {
        name: method
        for name, method in found.items()
        if method.__module__.startswith("gclfast") and method.__doc__
    }


def _entry(name: str, described: dict[Any, str]) -> str:
    """`described` has the class under which each method was first described."""
    item = attrgetter(name)(gclfast)
    methods = _methods(item)
    is_error = inspect.isclass(item) and issubclass(item, Exception)
    calls = [] if is_error or name in NOT_CALLED else [_signature(name, item)]
    calls += [_signature(f"{name}.{key}", method) for key, method in methods.items()]
    bullets, inherited = _details(item, 0), {}
    for key, method in methods.items():
        if (owner := described.setdefault(method, name)) != name:
            inherited.setdefault(owner, []).append(f"**`{key}`**")
        else:
            bullets += [_bullet(f"**`{key}`**: {_sections(method)['']}", 0), *_details(method, 1)]
    bullets += [_bullet(f"{', '.join(keys)}: As in `{z}`.", 0) for z, keys in inherited.items()]
    description = _wrapped(_sections(item)[""])
    if len(calls) == 1:
        head = [_wrapped(f"`{calls[0]}`<br>") + f"\n{description}"]
    else:
        head = [_code("python", [_wrapped(call, later="    ") for call in calls]), description]
    example = _code("pycon", [_sections(item)["Example"]]) if name in EXAMPLES else ""
    return "\n\n".join(filter(None, [f"### `{name}`", *head, "\n".join(bullets), example]))


def _code(language: str, lines: list[str]) -> str:
    return "\n".join([f"```{language}", *lines, "```"]) if lines else ""


def public_names() -> list[str]:
    names = [name for name in gclfast.__all__ if name != "nn"]
    return [*names, *(f"nn.{name}" for name in gclfast.nn.__all__)]


def reference(*modules: str) -> None:
    """Print the entries of the public names that these modules define, in the modules' order."""
    described: dict[Any, str] = {}
    for module in modules:
        for name in public_names():
            if attrgetter(name)(gclfast).__module__.startswith(f"gclfast.{module}"):
                print(_entry(name, described), end="\n\n")


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table(titles: tuple[str, ...], rows: list[str]) -> None:
    print(_row(*titles), "|---" * len(titles) + "|", *rows, "", sep="\n")


def settings(embedder: type[AnyEmbedder]) -> None:
    """Print a table of an embedder's settings by their groups, with their values in each preset."""
    groups: dict[str, list[str]] = {}
    for field in fields(embedder().config):
        keyword, title = keyword_of(field.name), field.metadata["group"]
        best = embedder.best_settings.get(field.name, field.default)
        paper = "" if best == field.default else f"`{field.default}`"
        groups.setdefault(title, [_row(f"**{title.capitalize()}**", *[""] * 4)]).append(
            _row(
                f"`{keyword}`", f"`{flag_of(keyword)}`", f"`{best}`", paper, field.metadata["help"]
            )
        )
    rows = [row for group in groups.values() for row in group]
    _table(("Keyword", "Flag", "Default", "In `paper`", "Meaning"), rows)


def _usage(action: argparse.Action) -> str:
    several = "..." if action.nargs == "+" else ""
    return " ".join([", ".join(action.option_strings), action.metavar or ""]).strip() + several


def _flags(command: ModuleType, with_settings: bool) -> dict[tuple[str, str], list[str]]:
    """Return whether each flag with its help is for nodes, for whole graphs, or for both."""
    found: dict[tuple[str, str], list[str]] = {}
    for kind, config in (("nodes", gclfast.NodeConfig), ("graphs", gclfast.GraphConfig)):
        skipped = {"help", *(field.name for field in fields(config) if with_settings)}
        for action in command.parser(kind == "graphs")._actions:
            if action.dest not in skipped:
                meaning = action.help.replace("%%", "%")
                meaning = meaning.replace("the paper's", "the statistical paper's")
                found.setdefault((_usage(action), meaning), []).append(kind)
    return found


def flags(command: ModuleType, *, with_settings: bool, after: ModuleType | None = None) -> None:
    """Print a table of the flags but the settings. Those of the command `after` are only named."""
    own, known = _flags(command, with_settings), _flags(after, True) if after else {}
    rows = [
        _row(f"`{usage}`", "both" if len(kinds) == 2 else kinds[0], meaning)
        for (usage, meaning), kinds in own.items()
        if (usage, meaning) not in known
    ]
    _table(("Flag", "For", "Meaning"), rows)
    if shared := dict.fromkeys(f"`{re.split('[ ,]', key[0])[0]}`" for key in own if key in known):
        print(_wrapped(f"These flags are as above: {', '.join(shared)}."), end="\n\n")
