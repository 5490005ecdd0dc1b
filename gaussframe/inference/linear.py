"""The linear-Gaussian form of a problem."""

from collections.abc import Sequence

from gaussframe.distributions.prior import Prior
from gaussframe.inference.term import Term


class LinearForm:
    @classmethod
    def of(cls, prior: Prior, terms: Sequence[Term]) -> "LinearForm | None":
        return None
