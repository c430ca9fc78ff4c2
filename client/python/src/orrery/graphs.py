"""Makes the request of an import from a PyG Data object, arrays, files and folders."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from orrery import inputs, v1
from orrery.errors import InvalidInput, OrreryWarning

_INPUTS = ("edges", "features", "labels", "node_ids", "edge_weights")


def as_array(values: Any) -> npt.NDArray[Any]:
    """Also takes a tensor of any device, layout or precision, without importing torch."""
    if hasattr(values, "detach"):
        tensor = values.detach().cpu().to_dense()
        values = (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor).numpy()
    # NumPy would round a list that mixes small integers with those of 2^63 or more.
    if isinstance(values, list) and values and all(isinstance(value, int) for value in values):
        return np.array(values, np.uint64 if max(values) >= 2**63 else np.int64)
    array = np.asarray(values)
    if array.dtype != object:
        return array
    if not all(isinstance(value, str) for value in array.flat):
        raise InvalidInput("an array of objects must hold only strings; give a missing value or a mix another type")
    return array.astype(str)


def _files(value: Any, scratch: Path) -> list[v1.InputFile]:
    """`scratch` is where an array goes, since a message cannot hold a large one."""
    if isinstance(value, v1.InputFile):
        return [value]
    if isinstance(value, str | os.PathLike):
        is_folder = os.path.isdir(os.path.expanduser(value))
        return [v1.InputFile(name=inputs.path_text(value)) if is_folder else inputs.file(value)]
    if isinstance(value, list | tuple) and value and isinstance(value[0], os.PathLike | v1.InputFile):
        return [part for item in value for part in _files(item, scratch)]
    np.save(scratch, as_array(value), allow_pickle=False)
    return [inputs.file(scratch)]


def _are_classes(y: npt.NDArray[Any], nodes: int) -> bool:
    if y.ndim not in (1, 2) or len(y) != nodes:
        return False
    if y.size > nodes:
        return bool(np.isin(y, (0, 1)).all() and (y.sum(1) <= 1).all())
    return bool((np.isnan(y) | (y == np.round(y))).all())


def _fields_of(data: Any, given: dict[str, Any]) -> dict[str, Any]:
    if hasattr(data, "edge_types"):
        raise InvalidInput("a HeteroData has several kinds of node or edge; import its to_homogeneous()")
    names = {"edges": "edge_index", "features": "x", "edge_weights": "edge_weight"}
    found = {field: getattr(data, name, None) for field, name in names.items()}
    for field in ("edges", "features"):
        if found[field] is None and field not in given:
            raise InvalidInput(f"the {type(data).__name__} has no {names[field]}; give {field}=")
    if (found | given)["edge_weights"] is None and getattr(data, "edge_attr", None) is not None:
        warnings.warn("edge_attr is not imported; if it holds weights, give edge_weights=", OrreryWarning, stacklevel=4)
    # A Data object names nodes by their rows.
    ids = given.get("node_ids")
    if ids is not None and "edges" not in given:
        if isinstance(ids, str | os.PathLike | v1.InputFile):
            raise InvalidInput("with a Data object, node_ids must be an array or a list")
        edges, ids = as_array(found["edges"]), as_array(ids)
        if edges.size and not 0 <= edges.min() <= edges.max() < len(ids):
            raise InvalidInput(f"edge_index names nodes {edges.min()} to {edges.max()}, but there are {len(ids)} ids")
        found["edges"] = ids.reshape(-1)[edges]
    if "labels" not in given and getattr(data, "y", None) is not None:
        y = as_array(data.y)
        if _are_classes(y, len(y) if found["features"] is None else len(found["features"])):
            found["labels"] = y.reshape(-1) if y.size == len(y) else np.where(y.any(1), y.argmax(1), -1)
        else:
            warnings.warn("y is not imported, since it is not a class for each node", OrreryWarning, stacklevel=4)
    if (found | given).get("labels") is not None:
        masks = {name: getattr(data, f"{name}_mask", None) for name in ("train", "val", "valid", "test")}
        found["splits"] = {name: mask for name, mask in masks.items() if mask is not None and mask.ndim == 1}
    return found


def import_fields(data: Any, given: dict[str, Any], scratch: Path) -> dict[str, Any]:
    """The fields of a GnnImportRequest. What is `given` replaces what `data` has. Arrays are saved in `scratch`."""
    fields = {**(_fields_of(data, given) if data is not None else {}), **given}
    if "ogb" in fields:
        fields["ogb"] = inputs.path_text(fields["ogb"])
    for name in _INPUTS:
        if (value := fields.get(name)) is not None:
            fields[name], *more = _files(value, scratch / f"{name}.npy")
            fields[f"more_{name}"] = [*more, *fields.get(f"more_{name}", ())]
    if isinstance(fields.get("splits"), Mapping):
        splits = {
            name: _files(nodes, scratch / f"split{i}.npy") for i, (name, nodes) in enumerate(fields["splits"].items())
        }
        fields["splits"] = [
            {"name": name, "nodes": files[0], "more_nodes": files[1:]} for name, files in splits.items()
        ]
    return fields
