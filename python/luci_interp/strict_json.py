"""JSON that every parser reads, which rules out the bare words NaN and Infinity."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

import numpy as np


def strict_json(value: object) -> str:
    """A number that is not finite becomes the string "Infinity", "-Infinity" or "NaN".

    A complex value becomes the list of its two parts.
    """
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "c":
            return _plain(np.stack([value.real, value.imag], -1))
        return value.tolist() if np.isfinite(value).all() else _plain(value.tolist())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
