"""A stage's state as NPZ and JSON, so that what is stored beside a scan never holds a pickle."""

import importlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from broomd_sensors.arrays import Array
from broomd_sensors.errors import InputError

_SEQUENCES = {"list": list, "tuple": tuple}


def save_state(path: Path, state: Any) -> bool:
    """False, and no file, for state that is not arrays, plain values and broomd's own records."""
    arrays: list[Array] = []

    def encoded(value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            arrays.append(np.asarray(value))
            return {"array": len(arrays) - 1}
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in (list, tuple):
            return {kind.__name__: [encoded(item) for item in value]}
        if kind is dict:
            return {"dict": [[encoded(key), encoded(item)] for key, item in value.items()]}
        names = (
            [field.name for field in fields(value)]
            if is_dataclass(value)
            else getattr(value, "_fields", None)
        )
        if names is None or not kind.__module__.startswith("broomd.stages."):
            raise TypeError(kind)
        return {
            "record": [kind.__module__, kind.__name__],
            "of": {n: encoded(getattr(value, n)) for n in names},
        }

    try:
        tree = json.dumps(encoded(state))
    except TypeError:
        return False
    np.savez(path, *arrays, tree=tree)
    return True


def load_state(path: Path) -> Any:
    def decoded(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return packed[f"arr_{node['array']}"][()]
        if "dict" in node:
            return {decoded(key): decoded(item) for key, item in node["dict"]}
        if "record" not in node:
            ((name, items),) = node.items()
            return _SEQUENCES[name](map(decoded, items))
        module, name = node["record"]
        kind: Any = (
            getattr(importlib.import_module(module), name) if module.startswith("broomd.stages.") else None
        )
        if not (
            isinstance(kind, type)
            and kind.__module__ == module
            and (is_dataclass(kind) or issubclass(kind, tuple))
        ):
            raise TypeError(name)
        return kind(**{key: decoded(item) for key, item in node["of"].items()})

    try:
        with np.load(path, allow_pickle=False) as packed:
            return decoded(json.loads(str(packed["tree"])))
    except (ValueError, KeyError, TypeError, AttributeError, ImportError):
        raise InputError(
            f"{path}: this broomd cannot use it. Install the version that results.jsonl names."
        ) from None
