"""Turns a column of SMILES into graphs of atoms and bonds, through RDKit."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, offsets_of
from gclfast.errors import InputError, option
from gclfast.files.ids import require_distinct
from gclfast.files.options import ReadOptions
from gclfast.files.tables.content import as_utf8, read_bytes
from gclfast.files.tables.context import Context
from gclfast.files.tables.sources import TableSource, read_table, table_from
from gclfast.files.tables.table import TEXT, Table
from gclfast.files.vocabulary import counted, first_named, name_key

# None of these depends on how the SMILES was written, as RDKit's tag for chirality would.
ATOM_LABELS = ("element", "degree", "hydrogens", "charge", "hybridization", "aromatic", "in ring")
_NAMED_FAULTS = 5


def smi_or_table(source: TableSource, context: Context) -> Table:
    """A line of a .smi file has a molecule, whitespace and its name. A header is rare."""
    if not (isinstance(source, (str, os.PathLike)) and Path(source).suffix.lower() == ".smi"):
        return table_from(source, context)
    path, form = Path(source), context.form
    text = as_utf8(path, read_bytes(path), form.encoding, context.notes)
    named = b"smiles" in text.partition(b"\n")[0].lower() if form.header is None else form.header
    if named or form.separator is not None:
        return table_from(path, context._replace(form=replace(form, header=named)))
    text = text if b"\t" in text else re.sub(rb"(?m)^ *(\S+) +(?=\S)", rb"\1\t", text)
    form = replace(form, header=False, separator="\t", encoding="utf-8")
    return read_table(path, text, context._replace(form=form))


def _atom_labels(atom: Any) -> tuple[int, ...]:
    return (
        atom.GetAtomicNum(),
        atom.GetDegree(),
        atom.GetTotalNumHs(),
        atom.GetFormalCharge(),
        int(atom.GetHybridization()),
        atom.GetIsAromatic(),
        atom.IsInRing(),
    )


def _molecules(table: Table, position: int) -> Iterator[Any]:
    """Yield each row's molecule. The rows that do not parse are named together, at the end."""
    try:
        from rdkit import Chem, rdBase
    except ImportError as error:
        raise InputError(
            f"{table.path} holds SMILES, which are read through RDKit. Install it with "
            "`pip install rdkit`, or install gclfast with its extra `molecules`."
        ) from error
    # By default, RDKit would take all that follows a space for the molecule's name.
    parameters: Any = Chem.SmilesParserParams()
    parameters.parseName, faults = False, []
    for row, text in enumerate(table.text(position).to_pylist()):
        with rdBase.BlockLogs():
            molecule = Chem.MolFromSmiles(text.strip(), parameters) if text.isascii() else None
        if molecule is None or molecule.GetNumAtoms() == 0:
            faults.append((row, text))
        elif not faults:
            yield molecule
    if faults:
        (row, text), *others = faults
        places = [table.place(k).rpartition(", ")[2] for k, _ in others[:_NAMED_FAULTS]]
        more = f" So it is in {counted(len(others), 'more row')}: {', '.join(places)}"
        more += " and others." if len(others) > len(places) else "."
        raise InputError(
            f"{table.place(row)}: {text[:80]!r} in {table.title(position)} is not a molecule that "
            f"RDKit can parse.{more * bool(others)} Correct or remove such rows, or check "
            f"{option('smiles_column')}."
        )


def id_position(table: Table, choices: ReadOptions, smiles: int) -> int | None:
    """Return the column that names the molecules, if there is one."""
    if choices.id_column is not None:
        return table.require(choices.id_column, "id_column")
    if not table.named:
        has_names = smiles == 0 and table.path.suffix.lower() == ".smi" and table.names[1:]
        return 1 if has_names else None
    taken = {smiles, *(table.find(c) for c in (choices.label_column, choices.name_column) if c)}
    names = ["?" if k in taken else name for k, name in enumerate(table.names)]
    kinds = (
        "",
        "graph",
        "mol",
        "molecule",
        "compound",
        "chembl",
        "moleculechembl",
        "zinc",
        "drug",
        "c",
    )
    wanted = [kind + ending for ending in ("id", "name") for kind in kinds]
    found = first_named(names, [*wanted, "molecule", "compound"])
    unnamed = name_key(names[0]) in ("", "unnamed:0", "indexlevel0")
    return 0 if found is None and unnamed else found


def read_molecules(table: Table, smiles: int, position: int | None) -> Collection:
    """The graphs keep the rows' order. `position` is the column of their ids."""
    if position is None:
        ids = pa.array(np.arange(len(table))).cast(TEXT)
        table.note(f"the ids count the rows from 0 ({option('id_column')} names a column of ids)")
    else:
        ids = table.ids(position)
        try:
            require_distinct(ids, table.place, "molecule")
        except InputError as error:
            raise InputError(f"{error} Or name other ids with {option('id_column')}.") from error
        table.note(f"ids from {table.title(position)}")
    atoms, bonds = [], []
    for molecule in _molecules(table, smiles):
        # Indexing is several times faster than RDKit's iterators.
        own = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
        atoms.append(np.array([*map(_atom_labels, own)], np.int32))
        links = map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
        ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in links]
        bonds.append(np.array(ends, np.int64).reshape(-1, 2))
    offsets = offsets_of(np.array([*map(len, atoms)]))
    pairs = np.vstack([ends + first for ends, first in zip(bonds, offsets, strict=False)]).T
    table.note(f"{counted(len(atoms), 'molecule')} from {table.title(smiles)}")
    return Collection(
        undirected_adjacency(pairs, None, int(offsets[-1])),
        offsets,
        np.vstack(atoms),
        ids=np.array(ids.to_pylist(), dtype=object),
        feature_names=ATOM_LABELS,
    )
