# Written by tools/generate.py from the operator registry.

from collections.abc import Sequence

from luci_interp.builder.arguments import Operand, TypeLike
from luci_interp.builder.draft import Value

class OperatorMethods:
    def assign_variable(self, handle: Operand, value: Operand) -> None:
        """Stores values in a variable. They are not rescaled."""
    def densify(
        self, input: Operand, *, type: TypeLike | None = None, name: str | None = None
    ) -> Value:
        """A sparse constant as a dense tensor."""
    def read_variable(self, handle: Operand, type: TypeLike, *, name: str | None = None) -> Value:
        """Gives the values that were last assigned to a variable, in the shape that they had."""
    def softmax(
        self,
        input: Operand,
        *,
        beta: float = 1.0,
        type: TypeLike | None = None,
        name: str | None = None,
    ) -> Value:
        """exp(beta * x), normalized to a sum of 1 along the last axis."""
    def squeeze(
        self,
        input: Operand,
        *,
        squeeze_dims: Sequence[int] | None = None,
        type: TypeLike | None = None,
        name: str | None = None,
    ) -> Value:
        """Drops the given axes, or every axis of size 1."""
    def var_handle(
        self,
        *,
        container: str = "",
        shared_name: str,
        type: TypeLike | None = None,
        name: str | None = None,
    ) -> Value:
        """Gives the handle of a variable. Equal names mean the same variable, in any subgraph."""
