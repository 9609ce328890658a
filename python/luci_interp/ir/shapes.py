"""Arithmetic on shapes whose sizes may be unknown (None)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from luci_interp.errors import ModelError

Dim = int | None
Shape = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    sizes = list(dims)
    known = [size for size in sizes if size is not None]
    return math.prod(known) if len(known) == len(sizes) or 0 in known else None


def merge(a: Dim, b: Dim, what: str) -> Dim:
    """The one size that `a` and `b` both describe. `what` names them in the error."""
    if a is not None and b is not None and a != b:
        raise ModelError(f"{what} must be equal, but are {a} and {b}")
    return b if a is None else a


def broadcast(a: Shape, b: Shape) -> Shape:
    """NumPy's broadcasting rule."""
    result: list[Dim] = []
    for x, y in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if x == 1 or y == 1:
            result.append(y if x == 1 else x)
        elif x is None or y is None or x == y:
            result.append(y if x is None else x)
        else:
            raise ModelError(f"shapes {a} and {b} do not broadcast")
    return tuple(reversed(result))


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def require_rank(shape: Shape, what: str, *ranks: int) -> None:
    if len(shape) not in ranks:
        accepted = " or ".join(map(str, ranks))
        raise ModelError(f"the {what} has shape {shape}, but must have rank {accepted}")


def total(dims: Sequence[Dim]) -> Dim:
    known = [size for size in dims if size is not None]
    return sum(known) if len(known) == len(dims) else None


def merge_shapes(a: Shape, b: Shape, what: str) -> Shape:
    """The one shape that `a` and `b` both describe. `what` names them in the error."""
    pairs = list(zip(a, b, strict=False))
    if len(a) != len(b) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise ModelError(f"{what} must be equal, but are {a} and {b}")
    return tuple(y if x is None else x for x, y in pairs)
