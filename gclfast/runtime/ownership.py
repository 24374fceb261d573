"""Tells the files that gclfast wrote, which it may replace, from a user's files of the same names.

A file is known by its form, because the folders of earlier releases hold no list of their files.
A new kind of output needs an entry here, or else a second run refuses to replace it.
"""

import mmap
import re
import zipfile
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

REPORT_MARK = "<!-- Written by gclfast. -->\n"
PARQUET_MARK = "Written by gclfast."
ANSWER_FILES = {
    "similar": "similar.csv",
    "labels": "predictions.csv",
    "communities": "communities.csv",
    "links": "links.csv",
}
# These files describe one set of embeddings, and are wrong beside any other.
RESULT_FILES = (
    *(f"embeddings.{suffix}" for suffix in ("npz", "csv", "parquet")),
    "factor_probabilities.csv",
    *ANSWER_FILES.values(),
)


def _starts_like(pattern: str) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            return re.match(pattern.encode(), content, re.DOTALL) is not None

    return matches


def _arrays(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def _is_embeddings(path: Path) -> bool:
    """Anyone can save arrays of these names, so another result must stand beside them."""
    known = (["ids", "embeddings"], ["ids", "embeddings", "factor_probabilities"])
    beside = (path.with_name(name) for name in ("embeddings.csv", "metrics.json"))
    return _arrays(path) in known and any(map(is_own, beside))


def _answer(header: str) -> Callable[[Path], bool]:
    """Such names and columns are common, so the metrics beside the file must also list it."""

    def matches(path: Path) -> bool:
        metrics, listing = path.with_name("metrics.json"), rf'.*"files": \[[^\]]*"{path.name}"'
        listed = is_own(metrics) and _starts_like(listing)(metrics)
        return listed and _starts_like(header + r'\n("|\Z)')(path)

    return matches


# The first name that matches decides.
_FORMS: dict[str, Callable[[Path], bool]] = {
    "embeddings.npz": _is_embeddings,
    # Other programs quote either both the header and the ids, or neither.
    "embeddings.csv": _starts_like(r'id(,z\d+)+\n"'),
    "factor_probabilities.csv": _starts_like(r'id(,p\d+)+\n"'),
    "embeddings.parquet": _starts_like(rf"PAR1.*{PARQUET_MARK}"),
    "similar.csv": _answer("id,other,similarity(,name,other_name)?"),
    "predictions.csv": _answer("id,label,probability(,name)?"),
    "communities.csv": _answer("id,community(,name)?"),
    "links.csv": _answer("source,target,score(,source_name,target_name)?"),
    "metrics.json": _starts_like(r'(?=\{\s*"dataset": .*"backend": ).*"peak_memory_mb": '),
    "model.json": _starts_like(r'\{\s*"format_version": \d+,\s*"kind": "\w+-embedder"'),
    "*.safetensors": _starts_like(r'.{8}\{"__metadata__":\{("sha256":"\w{64}",)?"record":"\{'),
    "report.html": _starts_like(
        # The reports of the first release have no mark.
        rf".*{REPORT_MARK}|<!DOCTYPE html>\n<html .* epochs, with gclfast \S+ \(\w+ backend on "
    ),
    # The rest are the studies' files.
    "presets.json": _starts_like(r'\{\s*"paper": \{\s*"\w+": \{\s*"shared": '),
    "default_betas.json": _starts_like(r'\{\s*"mc-dcd": '),
    "dgcl-*.json": _starts_like(r'\{\s*"[\w-]+": \{\s*"[^"]+": \[\s*\{\s*"accuracy": '),
    "whitening.json": _starts_like(r'\{\s*"results": \{\s*"input": '),
    "*.json": _starts_like(r'\{\s*"dataset": "[\w-]+",\s*"config": \{[^}]*\},\s*"results": '),
    "*.png": lambda path: is_own(path.with_suffix(".json")),
    "*.md": _starts_like(r"\|  \| .*\|\n\nTest accuracy in percent"),
    "*.csv": _starts_like(r"row,dataset,mean,std,runs,subset,published\r?\n"),
    "*-trials.jsonl": _starts_like(r'\s*\[\{"dataset": '),
}


def is_own(path: Path) -> bool:
    """Return whether the path holds what gclfast writes under that name."""
    form = next((form for name, form in _FORMS.items() if fnmatchcase(path.name, name)), None)
    try:
        return form is not None and path.is_file() and path.stat().st_size > 0 and form(path)
    except (OSError, zipfile.BadZipFile):
        return False


def has_own_factors(folder: Path) -> bool:
    """Return whether the folder's factor probabilities were written with its embeddings."""
    embeddings = folder / "embeddings.npz"
    both = is_own(embeddings) and is_own(folder / "factor_probabilities.csv")
    return both and "factor_probabilities" in _arrays(embeddings)
