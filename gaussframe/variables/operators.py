"""What the operators do where they mean nothing: say how the expression should be written."""

from typing import Any

from gaussframe.errors import WrongTypeError

USAGE = {
    "|": "write gaussian | {'name': value} or model | {'output': data}; of a result, take its "
    ".gaussian. Python applies | last, so use parentheses: prior * (model | data)",
    "*": "write prior * likelihood, with the prior first (a gf.Prior or gf.Gaussian). Python "
    "applies * before & and |, so use parentheses: prior * (model | data), or "
    "(a & b) * (model | data)",
    "&": "& joins two Gaussians or priors. Python applies & after * and before |, "
    "so use parentheses: (a & b) * likelihood, or (a | data) & b",
    ">>": "write gaussian >> linear_model, with the Gaussian first. Python applies >> before & "
    "and |, so use parentheses: (a & b) >> model, or (gaussian | data) >> model",
}


def misuse(left: object, operator: str, right: object) -> WrongTypeError:
    """The error for an operator between objects that it does not join."""
    return WrongTypeError(
        f"{type(left).__name__} {operator} {type(right).__name__} has no meaning: {USAGE[operator]}"
    )


class Operand:
    """The base of objects that compose by operators. Subclasses override those they support.

    By default the right operand gets its turn, as a higher layer's object needs, and
    anything else raises an error that shows the parentheses.
    """

    # Make NumPy and pandas hand the operator over, and not map it over their elements.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __or__(self, other: Any) -> Any:
        raise misuse(self, "|", other)

    def __ror__(self, other: Any) -> Any:
        raise misuse(other, "|", self)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Operand):
            return other.__rmul__(self)
        raise misuse(self, "*", other)

    def __rmul__(self, other: Any) -> Any:
        raise misuse(other, "*", self)

    def __and__(self, other: Any) -> Any:
        if isinstance(other, Operand):
            return other.__rand__(self)
        raise misuse(self, "&", other)

    def __rand__(self, other: Any) -> Any:
        raise misuse(other, "&", self)

    def __rshift__(self, other: Any) -> Any:
        if isinstance(other, Operand):
            return other.__rrshift__(self)
        raise misuse(self, ">>", other)

    def __rrshift__(self, other: Any) -> Any:
        raise misuse(other, ">>", self)
