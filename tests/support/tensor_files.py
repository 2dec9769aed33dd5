"""Writes the tensor files that other programs make: checkpoints, and torch-cudagraph-debug's bundles."""

import hashlib
import json
import uuid
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file


def checkpoint(path, tensors):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    save_file({name: np.asarray(values) for name, values in tensors.items()}, path)
    return path


def summary_of(values):
    wide = values.astype(np.float64).ravel()
    finite = wide[np.isfinite(wide)]
    figures = {"minimum": np.min, "maximum": np.max, "mean": np.mean, "std": np.std, "l2_norm": np.linalg.norm}
    return {
        "numel": wide.size,
        "finite_count": finite.size,
        "nan_count": int(np.isnan(wide).sum()),
        "pos_inf_count": int(np.isposinf(wide).sum()),
        "neg_inf_count": int(np.isneginf(wide).sum()),
        "zero_count": int((wide == 0).sum()),
        **{name: float(figure(finite)) if finite.size else None for name, figure in figures.items()},
    }


def _observations(folder, tensors, payload):
    names = []
    for name, given in tensors.items() if isinstance(tensors, dict) else tensors:
        values = np.asarray(given)
        digest = hashlib.sha256(values.tobytes()).hexdigest()
        if payload == "full":
            (folder / "blobs" / f"{digest}.bin").write_bytes(values.tobytes())
        yield {
            "order": len(names),
            "name": name,
            "invocation_index": names.count(name),
            "shape": values.shape,
            "stride": [stride // values.itemsize for stride in values.strides],
            "dtype": values.dtype.name,
            "source_device": "cuda:0",
            "nbytes": values.nbytes,
            "payload": payload,
            "sha256": digest,
            "summary": summary_of(values),
            "blob_file": f"blobs/{digest}.bin" if payload == "full" else None,
        }
        names.append(name)


def bundle(path, points, payload="full", **fields):
    """`points` maps each label to its tensors: a dict, or pairs where a name repeats."""
    folder = Path(path)
    (folder / "blobs").mkdir(parents=True)
    manifest = {
        "schema": "torch-cudagraph-debug/tensor-run",
        "format_version": 1,
        "run_id": uuid.uuid4().hex,
        "name": "run",
        "execution": "eager",
        "rank": None,
        "group_id": None,
        "world_size": None,
        "created_at": 1.0,
        "finished_at": 2.0,
        "complete": True,
        "default_payload": payload,
        "provenance": {},
        "run_metadata": {},
        "points": [
            {
                "index": index,
                "label": label,
                "timestamp": 1.5,
                "metadata": {},
                "replay_index": None,
                "observations": list(_observations(folder, tensors, payload)),
            }
            for index, (label, tensors) in enumerate(points.items())
        ],
        **fields,
    }
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return path
