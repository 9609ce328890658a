"""The layout of a sparse constant."""

from __future__ import annotations

from typing import NamedTuple


class SparseDimension(NamedTuple):
    """One level of the traversal: dense with `size` entries, or compressed as in CSR."""

    size: int = 0
    segments: tuple[int, ...] | None = None
    indices: tuple[int, ...] | None = None


class Sparsity(NamedTuple):
    """How the stored values of a tensor map onto its dense shape.

    A tensor of rank n has n + len(block_map) levels, visited in `traversal_order`. Level n + i
    runs inside the blocks that split axis `block_map[i]`.
    """

    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: tuple[SparseDimension, ...]
