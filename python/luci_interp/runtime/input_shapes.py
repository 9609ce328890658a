"""Which input shapes a graph takes besides its declared ones, and what to say about the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence

from luci_interp.errors import InputError
from luci_interp.ir.graph import Tensor
from luci_interp.ir.view import View

_Shape = tuple[int, ...]
_Pattern = tuple[int | None, ...]


def batch_factor(tensors: Sequence[Tensor], shapes: Sequence[_Shape]) -> float | None:
    """How many times larger than declared a fixed batch axis is, or None if none has changed.

    Raises if the shapes differ in anything else than that and their dynamic axes.
    """
    factors = set()
    for tensor, shape in zip(tensors, shapes, strict=True):
        pattern = _pattern(tensor)
        if _matches(shape, pattern):
            continue
        if len(pattern) < 2 or not pattern[0] or not _matches(shape, (None, *pattern[1:])):
            raise InputError(_describe(tensor, shape) + _likely_cause(shape, pattern))
        factors.add(shape[0] / pattern[0])
    if len(factors) > 1:
        raise mismatch(tensors, shapes, "the inputs disagree on the size of the batch")
    return factors.pop() if factors else None


def declared_batch(tensor: Tensor, shape: _Shape) -> _Shape:
    """`shape` with the batch that `tensor` declares, unless that axis is dynamic."""
    return shape if _matches(shape, _pattern(tensor)) else (tensor.shape[0], *shape[1:])


def grows_with_batch(declared: View, found: View, factor: float) -> bool:
    """Whether an output has stacked the results for the samples, rather than mixed them."""
    if declared.is_constant:
        return True
    if not declared.shape or not found.shape or found.shape[1:] != declared.shape[1:]:
        return False
    return math.isclose(found.shape[0], declared.shape[0] * factor, rel_tol=1e-14)


def mismatch(tensors: Sequence[Tensor], shapes: Sequence[_Shape], cause: object) -> InputError:
    pairs = zip(tensors, shapes, strict=True)
    changed = [_describe(tensor, shape) for tensor, shape in pairs if shape != tensor.shape]
    return InputError(f"{' and '.join(changed)}; {cause}")


def is_dynamic(tensor: Tensor) -> bool:
    return None in _pattern(tensor)


def _pattern(tensor: Tensor) -> _Pattern:
    signature = tensor.shape_signature
    if not signature or len(signature) != len(tensor.shape):
        return tensor.shape
    pairs = zip(signature, tensor.shape, strict=True)
    return tuple(None if mark < 0 else size for mark, size in pairs)


def _matches(shape: _Shape, pattern: _Pattern) -> bool:
    return len(shape) == len(pattern) and all(
        wanted in (None, size) for size, wanted in zip(shape, pattern, strict=True)
    )


def _describe(tensor: Tensor, shape: _Shape) -> str:
    wanted = tuple(-1 if size is None else size for size in _pattern(tensor))
    return f"input {tensor.name!r} has shape {wanted}, but got {shape}"


def _likely_cause(shape: _Shape, pattern: _Pattern) -> str:
    sample = pattern[1:]
    if pattern and _matches(shape, sample):
        return "; it seems to lack the batch axis, which x[None] adds"
    if shape[:1] == (1,) and _matches(shape[1:], pattern):
        return "; it seems to have one leading axis too many, which x[0] drops"
    if pattern[-1:] == (1,) and _matches(shape, pattern[:-1]):
        return "; it seems to lack the channel axis, which x[..., None] adds"
    if len(pattern) == 4 and len(shape) in (3, 4):
        a, b, c = shape[-3:]
        unbatched = " and lack the batch axis" * (len(shape) == 3)
        fix = "x[None]" if unbatched else "x"
        if _matches((b, c, a), sample):
            return f"; it seems to be NCHW, not NHWC{unbatched}: try {fix}.transpose(0, 2, 3, 1)"
        if _matches((c, a, b), sample):
            return f"; it seems to be NHWC, not NCHW{unbatched}: try {fix}.transpose(0, 3, 1, 2)"
        if _matches((b, a, c), sample):
            return "; its height and width seem to be swapped"
    if None not in pattern and math.prod(shape) == math.prod(filter(None, pattern)):
        return "; the number of values is right, so it may only need a reshape or a transpose"
    return "; only dynamic axes (-1) and the batch may differ, so resize or crop the data"
