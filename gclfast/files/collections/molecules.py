"""Turns a column of SMILES into graphs of atoms and bonds, through RDKit."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gclfast.data.adjacency import undirected_adjacency
from gclfast.data.collection import Collection, offsets_of
from gclfast.data.graph import Split
from gclfast.data.words import name_key
from gclfast.errors import InputError, option
from gclfast.files.collections.labels import GraphRows
from gclfast.files.collections.molecule_files import LONGEST_SMILES, rdkit
from gclfast.files.options import ReadOptions
from gclfast.files.tables.table import TEXT, Table, matches, positions_in
from gclfast.files.vocabulary import first_named
from gclfast.runtime.results import SKIPPED
from gclfast.runtime.wording import counted

# None of these depends on how the SMILES was written, as RDKit's tag for chirality would.
ATOM_LABELS = ("element", "degree", "hydrogens", "charge", "hybridization", "aromatic", "in ring")
_ID_KINDS = (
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
# If more rows than this share fail, the column or the file is more likely wrong than the rows.
_MOST_SKIPPED, _NAMED_FAULTS = 0.1, 5
_TRAINING_SHARE, _VALIDATION_SHARE = 0.8, 0.1


class _Molecule(NamedTuple):
    atoms: np.ndarray
    bonds: np.ndarray
    scaffold: str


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


def _parsed(library: Any, text: str) -> Any:
    """Return RDKit's molecule, or else the reason why there is none."""
    if len(text) > LONGEST_SMILES:
        return f"longer than {LONGEST_SMILES:,} characters"
    # By default, RDKit would take all that follows a space for the molecule's name.
    parameters = library.Chem.SmilesParserParams()
    parameters.parseName = False
    molecule = library.Chem.MolFromSmiles(text, parameters) if text.isascii() else None
    if molecule is None or molecule.GetNumAtoms() == 0:
        return "not a molecule that RDKit can parse"
    if "H" in text and molecule.GetNumHeavyAtoms() < molecule.GetNumAtoms():
        # RDKit keeps deuterium and tritium as atoms of their own.
        removal = library.Chem.RemoveHsParameters()
        removal.removeIsotopes = removal.removeDefiningBondStereo = True
        return library.Chem.RemoveHs(molecule, removal)
    return molecule


def _as_graph(library: Any, molecule: Any, with_scaffold: bool) -> _Molecule:
    # Indexing is several times faster than RDKit's iterators.
    atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
    bonds = map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
    ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in bonds]
    scaffold = ""
    if with_scaffold:
        library.Chem.RemoveStereochemistry(molecule)
        scaffold = library.Chem.Scaffolds.MurckoScaffold.MurckoScaffoldSmiles(mol=molecule)
    labels = np.array([*map(_atom_labels, atoms)], np.int32)
    return _Molecule(labels, np.array(ends, np.int64).reshape(-1, 2), scaffold)


def _id_position(table: Table, choices: ReadOptions, smiles: int) -> int | None:
    """Return the column that names the molecules, if there is one."""
    if choices.id_column is not None:
        return table.require(choices.id_column, "id_column")
    taken = {smiles, *(table.find(c) for c in (choices.label_column, choices.name_column) if c)}
    names = ["?" if k in taken else name for k, name in enumerate(table.names)]
    if (found := first_named(names, [f"{kind}id" for kind in _ID_KINDS])) is not None:
        return found
    found = first_named(names, [*(f"{kind}name" for kind in _ID_KINDS), "molecule", "compound"])
    if not table.named and smiles == 0 and len(names) > 1 and 1 not in taken:
        found = None if matches(table.text(1), r"^-?\d*\.\d+$").any() else 1
    if found is not None and 2 * matches(cells := table.text(found), ".").sum() > len(table):
        # A name is no id if different molecules share it.
        if _first_conflict(table, _filled_in(cells), smiles) is None:
            return found
        table.note(f"{table.title(found)} has one name for different molecules")
    return 0 if table.named and name_key(names[0]) in ("", "unnamed:0", "indexlevel0") else None


def _filled_in(names: pa.Array) -> pa.Array:
    return pa.array([z or f"row {k + 1}" for k, z in enumerate(names.to_pylist())], TEXT)


def _first_conflict(table: Table, ids: pa.Array, smiles: int) -> int | None:
    """Return a row whose id an earlier row has given to another molecule."""
    library, texts, first = (
        rdkit(table.path),
        table.text(smiles).to_pylist(),
        positions_in(ids, ids),
    )
    for row in (row for row, text in enumerate(texts) if text != texts[first[row]]):
        with library.rdBase.BlockLogs():
            pair = [_parsed(library, texts[k].strip()) for k in (row, first[row])]
        parsed = (each for each in pair if not isinstance(each, str))
        if len({library.Chem.MolToSmiles(each, isomericSmiles=False) for each in parsed}) > 1:
            return row
    return None


def _require_few_faults(table: Table, smiles: int, faults: dict[int, str]) -> None:
    if len(faults) <= _MOST_SKIPPED * len(table):
        return
    (row, fault), *others = faults.items()
    places = [table.place(k).rpartition(", ")[2] for k, _ in others[:_NAMED_FAULTS]]
    more = f" It fails in {counted(len(others), 'more row')}: {', '.join(places)}"
    more += " and others." if len(others) > len(places) else "."
    raise InputError(
        f"{table.place(row)}: {table.text(smiles)[row].as_py()[:80]!r} in {table.title(smiles)} is "
        f"{fault}.{more if others else ''} That is over {_MOST_SKIPPED:.0%} of the rows. Correct "
        f"or remove them, or check {option('smiles_column')}."
    )


def _require_one_structure(rows: GraphRows, smiles: int) -> None:
    """The rows of one id, such as its measurements, must be of one molecule."""
    table, first = rows.table, positions_in(rows.graphs, rows.graphs)
    if len(repeats := np.flatnonzero(first != np.arange(len(first)))) == 0:
        return
    if (row := _first_conflict(table, rows.graphs, smiles)) is not None:
        raise InputError(
            f"{table.place(row)} repeats the id {rows.graphs[row].as_py()!r} for another "
            f"molecule. Give each its own id, or name other ids with {option('id_column')}."
        )
    flat = (k for k, cells in enumerate(table.columns) if not pa.types.is_nested(cells.type))
    varied = [k for k in flat if k != smiles and table.text(k) != table.text(k).take(first)]
    differences = f", which differ in {table.listed(varied)}" if varied else ""
    table.note(f"merged {counted(len(repeats), 'repeated row')} of a molecule{differences}")


def _scaffold_split(scaffolds: list[str], table: Table) -> Split:
    """As in MoleculeNet, the largest groups of one Bemis-Murcko scaffold go to training."""
    groups, parts = defaultdict(list), (list[int](), list[int](), list[int]())
    for number, scaffold in enumerate(scaffolds):
        groups[scaffold].append(number)
    for _, group in sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])):
        sizes = np.cumsum([len(part) for part in parts[:2]]) + len(group)
        limits = np.cumsum([_TRAINING_SHARE, _VALIDATION_SHARE]) * len(scaffolds)
        place = next((k for k in (0, 1) if sizes[k] <= limits[k]), 2) if parts[0] else 0
        parts[place].extend(group)
    if not parts[2]:
        raise InputError(
            f"The molecules have {counted(len(groups), 'scaffold')}, and too few are left to test "
            f"on. Leave out {option('scaffold_split')}."
        )
    sizes = "{:,} training, {:,} validation and {:,} test molecules".format(*map(len, parts))
    table.note(f"the split by {counted(len(groups), 'scaffold')} has {sizes}")
    return Split(*(np.sort(np.array(part, np.int64)) for part in parts))


def read_molecules(table: Table, choices: ReadOptions) -> tuple[Collection, GraphRows]:
    """Return the molecules in the order of their first rows, and the rows that were read."""
    smiles, library = table.require(choices.smiles_column or "", "smiles_column"), rdkit(table.path)
    texts = [text.strip() for text in table.text(smiles).to_pylist()]
    graphs: dict[str, _Molecule | str] = {}
    with library.rdBase.BlockLogs():
        for text in dict.fromkeys(texts):
            found = _parsed(library, text)
            failed = isinstance(found, str)
            graphs[text] = found if failed else _as_graph(library, found, choices.scaffold_split)
    faults = {
        row: fault for row, text in enumerate(texts) if isinstance(fault := graphs[text], str)
    }
    _require_few_faults(table, smiles, faults)

    position, kept = (
        _id_position(table, choices, smiles),
        np.delete(np.arange(len(table)), [*faults]),
    )
    cells = pa.array(np.arange(len(table))).cast(TEXT) if position is None else table.text(position)
    cells = cells if choices.id_column else _filled_in(cells)
    skipped = tuple(
        (table.place(row).rpartition(", ")[2], cells[row].as_py(), texts[row][:1000], fault)
        for row, fault in faults.items()
    )
    if skipped:
        table.note(f"skipped {counted(len(skipped), 'row')} without a molecule; see {SKIPPED}")
    table = table.take(kept)
    if position is None:
        table.note(f"the ids count the rows from 0 ({option('id_column')} names a column of ids)")
    else:
        table.note(f"ids from {table.title(position)}")
    rows = GraphRows(
        table, table.ids(position or 0) if choices.id_column else cells.take(kept), position
    )
    _require_one_structure(rows, smiles)

    first = np.unique(positions_in(rows.graphs, rows.graphs))
    atoms, bonds, scaffolds = zip(*(graphs[texts[row]] for row in kept[first]), strict=True)
    offsets = offsets_of(np.array([*map(len, atoms)]))
    pairs = np.vstack([ends + start for ends, start in zip(bonds, offsets, strict=False)]).T
    table.note(f"{counted(len(atoms), 'molecule')} from {table.title(smiles)}")
    collection = Collection(
        undirected_adjacency(pairs, None, int(offsets[-1])),
        offsets,
        np.vstack(atoms),
        split=_scaffold_split([*scaffolds], table) if choices.scaffold_split else None,
        ids=np.array(rows.graphs.take(first).to_pylist(), dtype=object),
        feature_names=ATOM_LABELS,
        skipped=skipped,
    )
    return collection, rows
