"""Refuses text that would be misread as a table, and says what it is."""

from gclfast.errors import InputError, option
from gclfast.files.edge_list import EdgeList
from gclfast.files.formats.edge_file import EdgeFile

_OPENINGS = {".mtx": "%%MatrixMarket", ".gml": "graph [", ".graphml": "<graphml", ".gexf": "<gexf"}
_VERDICTS = {
    rb"\A\s*<\?xml": "is XML, but neither GraphML nor GEXF. Export it as one of these.",
    rb"(?i)\A\s*((strict\s+)?(di)?graph\b[^\n{]*\{|dl\s+n\s*=|nodedef>)": (
        "is in the DOT, UCINET or GDF format. Export it as GraphML or CSV."
    ),
    rb'\A\s*(\{\s*"|\[\s*[\[{])': "is JSON without nodes and links. Write the edges as a table.",
}


def recognises(file: EdgeFile) -> bool:
    return _verdict(file) is not None


def read(file: EdgeFile) -> EdgeList:
    raise InputError(f"{file.path} {_verdict(file)}")


def _verdict(file: EdgeFile) -> str | None:
    if file.suffix in _OPENINGS and not file.options.edge_format:
        return (
            f"does not open with {_OPENINGS[file.suffix]!r}, as a {file.suffix} file must. If it "
            f"is a plain edge list, pass {option('edge_format', 'list')}."
        )
    return next((text for opening, text in _VERDICTS.items() if file.opening_has(opening)), None)
