"""Reads MovieLens' ratings, such as `1::7::5`, in which users and items are numbered apart."""

from gclfast.files.edge_list import EdgeList
from gclfast.files.formats import plain_text
from gclfast.files.formats.edge_file import EdgeFile


def recognises(file: EdgeFile) -> bool:
    return file.opening_has(rb"\A\d+::\d+")


def read(file: EdgeFile) -> EdgeList:
    file.text = file.text.replace(b"::", b"\t")
    return plain_text.read(file, ends_come_first=True)._replace(numbered_apart=True)
