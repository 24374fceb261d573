"""Makes a table with a column of SMILES of a .smi or an SDF file."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from gclfast.errors import InputError
from gclfast.files.tables.content import as_utf8, read_bytes
from gclfast.files.tables.context import Context
from gclfast.files.tables.delimited import require_cells, require_columns
from gclfast.files.tables.sources import TableSource, read_table, table_from
from gclfast.files.tables.table import TEXT, Table
from gclfast.runtime.wording import counted

# RDKit's time grows steeply with a molecule's size. Drugs have a few hundred characters.
LONGEST_SMILES = 5000
_SMI_SUFFIXES = (".smi", ".smiles", ".cxsmiles", ".ism", ".can")
_MOLFILE = rb"(?m)\A(?:[^\n]*\n){3}[ \d]{6}[^\n]*V[23]000"
_STRUCTURE = "structure"


def rdkit(path: Path) -> Any:
    try:
        import rdkit.Chem.Scaffolds.MurckoScaffold
    except ImportError as error:
        raise InputError(
            f"{path} holds molecules, which are read through RDKit. Install it with "
            "`pip install rdkit`, or install gclfast with its extra `molecules`."
        ) from error
    return rdkit


def _with_tabs(text: bytes) -> bytes:
    """Give each line the same number of cells. A name may have spaces, or be missing."""
    lines = [b"" if line.startswith(b"#") else line for line in text.splitlines()]
    rows = [line.split(b"\t") if b"\t" in line else line.split() for line in lines]
    filled = [row for row in rows if row]
    second = {row[1] for row in filled if len(row) > 1}
    # Further words are columns if all lines have as many, and the second word is a name alone.
    if b"\t" not in text and (len({*map(len, filled)}) > 1 or 2 * len(second) <= len(filled)):
        rows = [line.split(None, 1) for line in lines]
    width = max(map(len, rows))
    return b"".join(b"\t".join(row and row + [b""] * (width - len(row))) + b"\n" for row in rows)


def _smi_table(path: Path, text: bytes, context: Context) -> Table:
    """A line has a SMILES, and then a name or further columns. A header is rare."""
    form, first = context.form, re.search(rb"(?m)^ *([^\s#,;][^\s,;]*)([ \t,;]?)[^\n]*", text)
    named = bool(first and b"smile" in first[0].lower()) if form.header is None else form.header
    # CXSMILES adds stereochemistry and drawing hints, which are not read.
    text = re.sub(rb"(?m)^( *\S+) \|[^|\n]*\|", rb"\1", text)
    separator = form.separator
    if separator is None and first and first[2] not in (b",", b";"):
        text, separator = _with_tabs(text), "\t"
    elif separator is None and first:
        separator = first[2].decode()
    form = replace(form, header=named, separator=separator, encoding="utf-8")
    return read_table(path, text, context._replace(form=form))


def _sdf_table(path: Path, text: bytes, notes: list[str]) -> Table:
    """Each record gives its title as `name`, its structure and its properties."""
    library, records = rdkit(path), []
    for block in filter(bytes.strip, re.split(rb"(?m)^\$\$\$\$[ \t]*\n", text)):
        if not re.match(_MOLFILE, block):  # Some programs leave a line between the records.
            block = block.removeprefix(b"\n")
        supplier, molecule = library.Chem.SDMolSupplier(), None
        if block.count(b"\n", 0, max(block.find(b"M  END"), 0)) <= 2 * LONGEST_SMILES:
            with library.rdBase.BlockLogs():
                supplier.SetData(block.decode() + "$$$$\n")
                molecule = next(supplier, None)
        record = {"name": block.partition(b"\n")[0].decode().strip(), _STRUCTURE: ""}
        if molecule is not None:
            record |= {name: molecule.GetProp(name).strip() for name in molecule.GetPropNames()}
            record[_STRUCTURE] = library.Chem.MolToSmiles(molecule)
        records.append(record)
    names = [*dict.fromkeys(name for record in records for name in record)]
    require_columns(path, len(names))
    require_cells(path, len(names) * len(records))
    columns = [pa.array([record.get(name, "") for record in records], TEXT) for name in names]
    notes.append(f"{path.name}: {counted(len(records), 'record')}")
    return Table(path, names, columns, notes)


def molecules_or_table(source: TableSource, context: Context) -> tuple[Table, str | None]:
    """Return the table, and its column of SMILES if the format says which that is."""
    if not isinstance(source, (str, os.PathLike)):
        return table_from(source, context), None
    path = Path(source)
    content, suffix = read_bytes(path), Path(path.name.lower().removesuffix(".gz")).suffix
    is_sdf = suffix in (".sdf", ".sd", ".mol") or re.match(_MOLFILE, content[:1000])
    if not (is_sdf or suffix in _SMI_SUFFIXES):
        table, column = read_table(path, content, context), None
    else:
        text = as_utf8(path, content, context.form.encoding, context.notes)
        table = _sdf_table(path, text, context.notes) if is_sdf else _smi_table(path, text, context)
        column = _STRUCTURE if is_sdf else None if table.named else "1"
    if len(table) == 0:
        raise InputError(f"{table.path} has column names, but no rows.")
    return table, column
