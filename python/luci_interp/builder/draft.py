"""A graph under construction: values, the calls that connect them, and what is known of them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from luci_interp.ir.dtypes import Array
from luci_interp.ir.operator import Operator
from luci_interp.ir.shapes import Shape
from luci_interp.ir.spec import Spec
from luci_interp.ir.type_info import TypeInfo

K = TypeVar("K")
V = TypeVar("V")

NOTHING = Spec(None, None)


class Value:
    """A tensor of a graph that is being built. What is not known about it yet reads as None."""

    __slots__ = ("_choices", "_data", "_facts", "_is_used", "_is_variable", "_name", "_scope")

    def __init__(self, facts: Facts, scope: Scope | None, name: str) -> None:
        self._facts = facts
        self._scope = scope  # None for a constant, which every graph may use.
        self._name = name
        self._data: Array | None = None
        self._choices: Sequence[TypeInfo] = ()  # The types open to numbers given as an operand.
        self._is_variable = False
        self._is_used = False

    @property
    def name(self) -> str:
        return self._name

    @property
    def shape(self) -> Shape | None:
        """A tuple with None for each unknown size, or None if even the rank is unknown."""
        return self._facts[self].known_shape

    @property
    def type(self) -> TypeInfo | None:
        return self._facts[self].known_type

    def __bool__(self) -> bool:
        raise TypeError(f"{self.name!r} has no value until the model runs; branch with if_")

    def __repr__(self) -> str:
        return f"Value({self.name!r}, {self.shape}, {self.type})"


class Call(NamedTuple):
    """One use of an operator. `bodies` follow the order of its subgraph options."""

    operator: Operator
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value, ...]
    intermediates: tuple[TypeInfo, ...] = ()
    bodies: tuple[Scope, ...] = ()


@dataclass(eq=False)
class Scope:
    """The main graph or a subgraph. A subgraph also reads values of the scopes around it."""

    name: str
    parameters: list[Value] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)


class Facts:
    """What the caller has declared about each value, and all that follows from that."""

    def __init__(self) -> None:
        self.declared: dict[Value, Spec] = {}
        self._known: dict[Value, Spec] = {}
        self._undo: list[tuple[dict[Any, Any], Any, Any]] = []
        self._depth = 0

    def __getitem__(self, value: Value) -> Spec:
        return self._known.get(value, NOTHING)

    def __setitem__(self, value: Value, spec: Spec) -> None:
        self.put(self._known, value, spec)

    def copy(self) -> Facts:
        other = Facts()
        other.declared, other._known = dict(self.declared), dict(self._known)
        return other

    def put(self, table: dict[K, V], key: K, entry: V) -> None:
        """Set an entry in a way that `atomic` can take back."""
        if self._depth:
            self._undo.append((table, key, table.get(key)))
        table[key] = entry

    @contextlib.contextmanager
    def atomic(self) -> Iterator[None]:
        """If the block raises, nothing that it has put stays."""
        mark = len(self._undo)
        self._depth += 1
        try:
            yield
        except BaseException:
            while len(self._undo) > mark:
                table, key, old = self._undo.pop()
                if old is None:
                    del table[key]
                else:
                    table[key] = old
            raise
        finally:
            self._depth -= 1
            if not self._depth:
                self._undo.clear()
