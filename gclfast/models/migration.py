"""Brings a stored model or checkpoint up to the current format.

Only this file knows what earlier formats meant. Its values describe files that users have, so they
never change. A new setting gets the value here with which earlier versions behaved.
"""

import torch
from torch import Tensor

from gclfast.runtime.typing import Json

_NODE_SETTINGS: Json = {
    "consistency": "mc",
    "decorrelation": "dcd",
    "alpha": 1.0,
    "beta": None,
    "exponent": 1.0,
    "subset": None,
    "temperature": 0.5,
    "width": 512,
    "layers": 2,
    "feature_scaling": "none",
    "readout": "output",
    "epochs": 50,
    "learning_rate": 1e-3,
    "edge_drop": 0.4,
    "feature_mask": 0.1,
    "seed": 0,
    "precision": "float32",
    "batch_nodes": None,
    "trained_weight": 1.0,
    "smoothed_weight": 0.7,
    "own_weight": 0.5,
    "kernel_weight": 0.7,
    "loss_name": None,
    "weight_decay": 0.0,
    "preprocess": "basic",
    "text_model": None,
    "relations": "merge",
    "hop_weight": 0.0,
    "relation_weight": 0.0,
    "structure_weight": 0.0,
}
_GRAPH_SETTINGS: Json = {
    "factors": 4,
    "width": None,
    "layers": 4,
    "pooling": "sum",
    "embedding": "raw",
    "node_features": "auto",
    "temperature": 0.2,
    "elbo_weight": 1.0,
    "consistency": "none",
    "decorrelation": "none",
    "alpha": 1.0,
    "beta": None,
    "exponent": 1.0,
    "factor_penalty": 0.0,
    "augmentations": "nodes,edges,features,subgraph",
    "node_drop": 0.2,
    "edge_drop": 0.2,
    "edge_add": 0.2,
    "feature_mask": 0.2,
    "subgraph_share": 0.2,
    "epochs": 30,
    "batch_size": 128,
    "learning_rate": 1e-3,
    "seed": 0,
    "weight_decay": 0.0,
    "readout": "head",
    "pattern_weight": 1.0,
    "structure_weight": 0.5,
    "encoder_weight": 0.5,
    "attribute_weight": 2.0,
    "encoder_width": None,
    "pattern_contrast": 0.0,
    "preprocess": "basic",
    "text_model": None,
}
# A model of nodes kept these keywords of its reader beside its features.
_NODE_READING = (
    "id_column",
    "source_column",
    "target_column",
    "weight_column",
    "edge_format",
    "bipartite",
    "name_column",
    "label_kind",
)
# With these keywords, today's readers give the data that a checkpoint of format 1 was trained on.
_READING: Json = {"keep_label_copies": True, "id_kind": "text"}


def _node_features(stored: Json) -> Json:
    features = {k: v for k, v in stored.items() if k not in (*_NODE_READING, "columns")}
    features["read_with"] = {k: stored[k] for k in _NODE_READING if stored.get(k) is not None}
    features["read_with"]["id_kind"] = "text"
    features["two_sided"] = bool(stored.get("bipartite"))
    if stored.get("graph_digest") is not None:
        features["names"] = []
    elif (columns := stored.get("columns")) is not None:
        features["names"] = [column["name"] for column in columns]
        features["categorical"] = [column["name"] for column in columns if column["categories"]]
        features["kinds"] = [
            {"kind": "categories", "categories": column["categories"]}
            if column["categories"]
            else {"kind": "numbers"}
            for column in columns
        ]
    return features


def _collection_features(stored: Json) -> Json:
    names = stored.get("names", [])
    labels = len(stored.get("categories", [])) if "labels" in stored["source"] else 0
    return stored | {
        "names": names or None,
        "named": bool(names),
        "categorical": names[:labels],
        "read_with": dict(stored.get("read_with", [])) | {"id_kind": "text"},
        "folds_case": True,
    }


def migrated(record: Json, tensors: dict[str, Tensor]) -> tuple[Json, dict[str, Tensor]]:
    """Return the record and the tensors as the current version would have stored them."""
    if record["format_version"] > 1:
        return record, tensors
    of_nodes = record["kind"].startswith("node")
    settings = (_NODE_SETTINGS if of_nodes else _GRAPH_SETTINGS) | record["config"]
    blends = settings["readout"] == "blend"
    preset = record.get("given", {}).get("preset") or ("best" if blends else "paper")
    record = record | {"config": settings, "preset": preset}
    if record["kind"].endswith("checkpoint"):
        # Format 1 does not say if the user asked for the checkpoint, so a finished one is kept.
        kept = len(record["history"]) == settings["epochs"]
        return record | {"reading": _READING, "kept": kept}, tensors
    record["parts"] = record.get("parts", {})
    record["features"] = (_node_features if of_nodes else _collection_features)(record["features"])
    added = {}
    if "predictor.mean" in tensors:
        added["embedding_mean"] = tensors["predictor.mean"]
    if blends and "blend.axes" in tensors:
        zeros = torch.zeros_like(tensors["blend.axes"][0])
        # A blend of nodes was not centred. One of whole graphs was.
        added["blend.center" if of_nodes else "embedding_mean"] = zeros
    return record, tensors | added
