"""The linear-Gaussian form of a problem: what can be integrated exactly, given the noise."""

import functools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.observations import contradiction
from gaussframe.distributions.prior import Prior
from gaussframe.errors import InvalidValueError
from gaussframe.inference.term import Term
from gaussframe.linalg import chains
from gaussframe.linalg.conditioning import Contradiction
from gaussframe.linalg.constraints import Constraints
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import no_overflow
from gaussframe.linalg.rows import Rows
from gaussframe.linalg.scaled import OneScale, SeveralScales
from gaussframe.linalg.update import graded
from gaussframe.variables import Array, Indices, Layout


class Reduced(NamedTuple):
    """An equation's noisy and exact readings, and a way to list the labels of the exact ones."""

    rows: Rows | None
    exact: Constraints | None = None
    labels: Callable[[], list[str]] = list


class Equation(Protocol):
    """The readings of one output that is linear in Gaussian variables, with Gaussian noise."""

    @property
    def count(self) -> int:
        """The number of readings."""

    @property
    def noise_names(self) -> tuple[str, ...]:
        """The variables that the noise depends on."""

    @property
    def level(self) -> str | None:
        """The one of them, if there is just one and it merely multiplies the errors."""

    def reduce(self, noise: Mapping[str, Array]) -> Reduced:
        """The noisy and the exact readings, for these values of the noise variables."""


class LinearForm:
    """A posterior that is Gaussian in some variables, given the rest: ``problem.linear``.

    ``prior`` is the Gaussian prior of the first kind. ``noise_prior`` is that of the rest, which
    are noise parameters or unused, and is None if the whole posterior is Gaussian. ``noise``
    holds their values, flattened in the order of ``noise_prior``, with a row a point.

    The readings are compressed once. Where every unknown is a noise level (``cheap``), a point
    then costs nothing that grows with the data. Nothing here counts as an evaluation.
    """

    def __init__(
        self, layout: Layout, prior: Gaussian, noise_prior: Prior | None, equations: list[Equation]
    ) -> None:
        self.prior, self.noise_prior, self._layout = prior, noise_prior, layout
        self._known: list[Equation] = []
        self._scaled: dict[str, list[Equation]] = {}
        self._varying: list[Equation] = []
        unknowns = noise_prior.layout.places if noise_prior else {}
        for equation in equations:
            if unknowns.keys().isdisjoint(equation.noise_names):
                self._known.append(equation)
            elif equation.level and not unknowns[equation.level][1]:
                self._scaled.setdefault(equation.level, []).append(equation)
            else:
                self._varying.append(equation)

    @classmethod
    def of(cls, prior: Prior, terms: Sequence[Term]) -> "LinearForm | None":
        """The form of a prior and a likelihood, or None if they have none."""
        models: list[Any] = [getattr(term, "model", None) for term in terms]
        if not all(hasattr(model, "_equations") for model in models):
            return None
        noise_names = {name for m in models for noise in m.noise.values() for name in noise.names}
        gaussian, noise_prior = _split(prior, noise_names)
        if gaussian is None:
            return None
        equations = []
        for model, term in zip(models, terms, strict=True):
            found = model._equations(gaussian.layout, term.readings)  # type: ignore[attr-defined]
            if found is None:
                return None
            equations += found
        return cls(prior.layout, gaussian, noise_prior, equations)

    @property
    def cheap(self) -> bool:
        """Whether a new value of the noise needs no new pass over the data."""
        return not self._varying

    @property
    def columns(self) -> Indices:
        """Where the Gaussian variables lie among the problem's."""
        return self._layout.indices(self.prior.names)

    @property
    def noise_columns(self) -> Indices:
        """Where the other variables lie among the problem's."""
        return self._layout.indices(self.noise_prior.names if self.noise_prior else ())

    def solve(self, noise: Array | None = None) -> tuple[Gaussian, float]:
        """The Gaussian variables' posterior and the log evidence, at one value of the noise."""
        normal, log_evidence = self._settled
        if self.noise_prior is not None:
            if noise is None:
                raise InvalidValueError(f"solve needs values of {self.noise_prior.names}")
            values = {**self.prior.mean, **self.noise_prior.layout.split(np.asarray(noise, float))}
            with no_overflow():
                reduced = [equation.reduce(values) for equation in self._varying]
                for name, (rows, count) in self._blocks.items():
                    if not 0 < values[name] < np.inf:
                        raise InvalidValueError(f"the noise level {name!r} must be positive")
                    reduced.append(Reduced(rows.scaled(float(values[name]), count)))
                normal, more = _absorb(normal, reduced)
            log_evidence += more
        return Gaussian._of(self.prior.layout, normal), log_evidence

    def log_evidence(self, noise: Array) -> Array:
        """The log likelihood of each row, with the Gaussian variables integrated out.

        It is -inf where the values make no sense, as for a negative standard deviation.
        """
        if not (self.cheap and self._scaled):
            return np.array([self._log_evidence_at(row) for row in noise])
        levels = self._levels(noise)
        sensible = (levels > 0) & (levels < np.inf)
        with np.errstate(all="ignore"):
            found = self._solver.log_evidence(np.where(sensible, levels, 1.0))
        valid = sensible.all(axis=1) & (found < np.inf)
        return np.where(valid, self._settled[1] + found, -np.inf)

    def moments(self, noise: Array) -> tuple[Array, Array]:
        """The posterior's mean (n, size) and a factor of its covariance (n, size, any) at each row.

        Every row must have a finite log evidence.
        """
        if not (self.cheap and self._scaled):
            found = [self.solve(row)[0] for row in noise]
            size = self.prior.layout.size
            factors = [np.pad(g.factor, [(0, 0), (0, size - g.factor.shape[1])]) for g in found]
            return np.array([g._means() for g in found]), np.array(factors)
        mean, factor = self._base
        means, roots = self._solver.posterior(self._levels(noise))
        return mean + means @ factor.T, factor @ roots

    def sample(self, noise: Array, rng: "np.random.Generator") -> Array:
        """The problem's points: each row of noise, with a draw of the other variables given it."""
        points = np.empty((len(noise), self._layout.size))
        points[:, self.noise_columns] = noise
        columns, step = self.columns, max(1, 2**20 // self.prior.layout.size**2)
        for start in range(0, len(noise), step):
            means, factors = self.moments(noise[start : start + step])
            shocks = rng.standard_normal((len(means), factors.shape[2], 1))
            points[start : start + step, columns] = means + (factors @ shocks)[..., 0]
        return points

    def _log_evidence_at(self, noise: Array) -> float:
        _ = self._settled  # a contradiction among the known readings is no fault of this point's
        try:
            return self.solve(noise)[1]
        except InvalidValueError:
            return -np.inf

    @cached_property
    def _settled(self) -> tuple[Normal, float]:
        """The posterior and log evidence from the readings whose noise is known."""
        fixed = self.prior.mean  # noise that names one of these names one with no variance
        with no_overflow():
            return _absorb(self.prior._normal, [equation.reduce(fixed) for equation in self._known])

    @cached_property
    def _blocks(self) -> dict[str, tuple[Rows, int]]:
        """For each unknown level, its readings at level 1, and their number."""
        blocks = {}
        for name, equations in self._scaled.items():
            parts: Any = [equation.reduce({name: np.ones(())}).rows for equation in equations]
            blocks[name] = Rows.stack(parts), sum(equation.count for equation in equations)
        return blocks

    @cached_property
    def _base(self) -> tuple[Array, Array]:
        normal = self._settled[0]
        rows = Rows.stack([rows for rows, _ in self._blocks.values()])
        return normal.mean, graded(normal.spread.factored.minimal, rows)

    @cached_property
    def _solver(self) -> OneScale | SeveralScales:
        blocks, counts = zip(*self._blocks.values(), strict=True)
        if len(blocks) == 1:
            return OneScale(*self._base, blocks[0], counts[0])
        return SeveralScales(*self._base, blocks, counts)

    def _levels(self, noise: Array) -> Array:
        assert self.noise_prior is not None
        return np.asarray(noise, float)[:, self.noise_prior.layout.indices(self._scaled)]


def _split(prior: Prior, noise_names: set[str]) -> tuple[Gaussian | None, Prior | None]:
    """The Gaussian part of a prior, less any uncertain noise, and the rest.

    Both are None if the noise is correlated with other variables.
    """
    gaussians: list[Gaussian] = []
    others: list[Any] = []
    for block in prior.blocks:
        if not isinstance(block, Gaussian):
            others.append(block)
            continue
        noisy = noise_names and [n for n in block if n in noise_names and np.any(block.std[n])]
        if not noisy:
            gaussians.append(block)
            continue
        others.append(block[noisy])
        if rest := [name for name in block if name not in noisy]:
            if block.cov[np.ix_(block.layout.indices(noisy), block.layout.indices(rest))].any():
                return None, None
            gaussians.append(block[rest])
    if not gaussians:
        return None, None
    joined = functools.reduce(Gaussian.join, gaussians)
    if not others:
        same = joined.layout is prior.layout
        return joined if same else Gaussian._of(prior.layout, joined._normal), None
    layout = prior.layout.select(name for block in others for name in block.names)
    gaussian = Gaussian._of(prior.layout.select(joined.names), joined._normal)
    return gaussian, Prior._assemble(layout=layout, blocks=tuple(others))


def _absorb(normal: Normal, reduced: Sequence[Reduced]) -> tuple[Normal, float]:
    """The posterior and the log evidence, for the noisy readings and then the exact ones."""
    log_evidence = 0.0
    if noisy := [part.rows for part in reduced if part.rows]:
        normal, log_evidence = chains.update(normal, Rows.stack(noisy))
    if exact := [part.exact for part in reduced if part.exact]:
        try:
            normal, log_density = chains.constrain(
                normal, functools.reduce(Constraints.join, exact)
            )
        except Contradiction as error:
            labels = [label for part in reduced for label in part.labels()]
            raise contradiction(error, labels) from None
        log_evidence += log_density
    return normal, log_evidence
