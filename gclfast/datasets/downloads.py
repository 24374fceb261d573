"""Finds a data set's raw files, and downloads those that are missing."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import TypeVar

from gclfast.errors import InputError, python_or_command

Content = TypeVar("Content")
_TIMEOUT_SECONDS = 30
# These are the hashes of the files whose publisher's copy is known, by their names.
SHA256 = json.loads(resources.files(__package__).joinpath("sha256.json").read_text())


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gclfast"


def data_root(given: str | os.PathLike[str] | None) -> Path:
    return Path(given or os.environ.get("GCLFAST_DATA") or cache_root()).expanduser()


class RawFolder:
    """The folder `root / relative`. Where that is read-only, downloads go to the user's cache."""

    def __init__(self, root: Path, relative: str, url: str) -> None:
        if root.exists() and not root.is_dir():
            raise InputError(f"The data root {root} is not a folder.")
        self.path = root / relative
        self._spare = cache_root() / relative
        self._url = url

    def read(self, name: str, parse: Callable[[Path], Content]) -> Content:
        """Parse a file. A download is kept only once it has parsed."""
        path = self.path / name
        if not path.exists() and not _can_create(self.path):
            path = self._spare / name
        if not path.exists():
            return self._download(path, parse)
        try:
            return parse(path)
        except Exception as error:  # Damaged bytes can make a parser raise anything.
            raise InputError(
                f"{path} is damaged or unreadable ({_cause(error)}). Delete it to download it "
                f"again, or replace it with {self._url}/{name}."
            ) from error

    def _download(self, path: Path, parse: Callable[[Path], Content]) -> Content:
        url = f"{self._url}/{path.name}"
        print(f"Downloading {url} to {path.parent}", file=sys.stderr)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".download-") as folder:
                partial = Path(folder) / path.name
                _fetch(url, partial)
                content = parse(partial)
                partial.replace(path)
        except Exception as error:
            raise InputError(
                f"{path.name} is missing, and downloading it failed ({_cause(error)}). Fetch {url} "
                f"by hand and put it at {self.path / path.name}, or name the folder that holds the "
                f"data with {python_or_command(python='root', command='--data-root')}."
            ) from error
        return content


def _can_create(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    # Root may write anywhere, but a folder without write bits is still meant to be left alone.
    return os.access(existing, os.W_OK) and bool(existing.stat().st_mode & 0o222)


def _fetch(url: str, target: Path) -> None:
    # torch.hub's downloader has no timeout.
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        with open(target, "wb") as copy:
            shutil.copyfileobj(response, copy)
        if missing := response.length:
            raise OSError(f"it was cut short by {missing:,} bytes")
    with open(target, "rb") as file:
        if file.read(256).lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise OSError("the server sent an HTML page")
    if expected := SHA256.get(target.name):
        found = hashlib.sha256(target.read_bytes()).hexdigest()
        if found != expected:
            raise OSError(f"its SHA-256 is {found}, and the publisher's file has {expected}")


def _cause(error: Exception) -> str:
    return str(error).strip("'\"") or type(error).__name__
