"""A safetensors file with a JSON record, under one checksum."""

import hashlib
import json
from pathlib import Path

import torch
from torch import Tensor

from gclfast.errors import InputError, python_or_command
from gclfast.runtime.typing import Json
from gclfast.version import __version__

FORMAT_VERSION = 2


def _use_of(kind: str) -> str:
    """Say what a file of this kind is for."""
    if kind.endswith("-checkpoint"):
        return python_or_command(python="", command=" Leave out --resume, or choose another --out.")
    uses = {
        "node-embedder": python_or_command(
            python="nodes: use NodeEmbedder.load", command="nodes: use --edges"
        ),
        "graph-embedder": python_or_command(
            python="whole graphs: use GraphEmbedder.load", command="whole graphs: use --graphs"
        ),
    }
    return f" It embeds {uses[kind]}." if kind in uses else ""


def json_checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def tensors_checksum(tensors: dict[str, Tensor], record: str) -> str:
    digest = hashlib.sha256(record.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.dtype}".encode())
        if tensor.numel():  # An empty tensor may have a stride that cannot be viewed as bytes.
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def write_tensors(path: Path, tensors: dict[str, Tensor], record: Json) -> str:
    """Write the file, and return its checksum."""
    import safetensors.torch  # A run that saves nothing does not pay for it.

    # safetensors refuses tensors that share memory, as tied weights do.
    tensors = {
        name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()
    }
    text = json.dumps(record, allow_nan=False)
    checksum = tensors_checksum(tensors, text)
    # Python's own write reports a full disk as an OSError, and respects the umask.
    path.write_bytes(safetensors.torch.save(tensors, {"record": text, "sha256": checksum}))
    return checksum


def read_tensors(path: Path, remedy: str) -> tuple[dict[str, Tensor], Json, str]:
    """Return the tensors, the record and the checksum."""
    import safetensors.torch

    try:
        # safetensors opens only paths that are UTF-8, and gives no metadata for bytes.
        content = path.read_bytes()
        tensors = safetensors.torch.load(content)
        header = content[8 : 8 + int.from_bytes(content[:8], "little")]
        metadata = json.loads(header).get("__metadata__") or {}
        record = metadata.get("record", "")
        checksum = tensors_checksum(tensors, record)
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. {remedy}") from error
    except (OSError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is damaged or unreadable ({error}). {remedy}") from error
    if checksum != metadata.get("sha256"):
        raise InputError(f"{path} is damaged: its checksum does not match its content. {remedy}")
    return tensors, json.loads(record), checksum


def stamp(kind: str) -> Json:
    return {"format_version": FORMAT_VERSION, "kind": kind, "gclfast_version": __version__}


def require_stamp(path: Path, record: object, kind: str) -> None:
    record = record if isinstance(record, dict) else {}
    version = record.get("format_version")
    if type(version) is not int or version < 1:
        raise InputError(f"{path} is damaged or is not from gclfast: it has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, which is newer than the {FORMAT_VERSION} that "
            f"gclfast {__version__} reads. Upgrade gclfast."
        )
    if record.get("kind") != kind:
        found = str(record.get("kind"))
        raise InputError(f"{path} describes a {found!r}, and not a {kind!r}.{_use_of(found)}")
