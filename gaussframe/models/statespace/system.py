"""A state that moves linearly from row to row of a table, and is read with noise."""

from typing import Any, Self

import attrs

from gaussframe.bayes.likelihood import Likelihood
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.errors import WrongTypeError, listing, unknown
from gaussframe.inference.term import Term
from gaussframe.linalg.kalman.belief import Belief
from gaussframe.models.statespace.dynamics import Dynamics, Source
from gaussframe.models.statespace.live import Live
from gaussframe.models.statespace.sheet import Sheet
from gaussframe.models.statespace.term import Filtered
from gaussframe.models.statespace.track import Track
from gaussframe.variables import Frozen, FrozenMap, Operand, as_array


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class StateSpace(Frozen, Operand):
    """A linear-Gaussian state-space model, in which each row of a table is a step.

    :param initial: the state at the first row, before that row's readings.
    :param transition: each state as a ``LinearModel`` of the states in the row before.
    :param observation: each reading as a ``LinearModel`` of the states in its own row.

    Any other name in the models is a column of the table, or is given by :meth:`bind`, or is an
    unknown of the likelihood ``system | table``. An array with an extra first axis varies by row.
    Either model may be a function that takes such names and returns the ``LinearModel``.

    >>> system = gf.StateSpace(
    ...     gf.Gaussian({"level": 0}, std={"level": 1}),
    ...     gf.LinearModel({"level": {"level": 1}}, noise={"level": 0.5}),
    ...     gf.LinearModel({"probe": {"level": 1}}, noise={"probe": 1}),
    ... )
    >>> system.filter({"probe": [1.0, None, 2.0]}).mean
    {'level': array([0.5 , 0.5 , 1.25])}
    """

    initial: Gaussian
    _dynamics: Dynamics

    def __init__(self, initial: Gaussian, transition: Source, observation: Source) -> None:
        if not isinstance(initial, Gaussian):
            hint = "; take its .gaussian" if hasattr(initial, "gaussian") else ""
            raise WrongTypeError(
                f"the initial state must be a gf.Gaussian, not a {type(initial).__name__}{hint}"
            )
        dynamics = Dynamics(initial.layout, transition, observation, FrozenMap())
        dynamics.check()
        self.__dict__.update(initial=initial, _dynamics=dynamics)

    @property
    def transition(self) -> Source:
        """The model of each step, as it was given."""
        return self._dynamics.transition

    @property
    def observation(self) -> Source:
        """The model of the readings, as it was given."""
        return self._dynamics.observation

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names that need a column or a value."""
        return self._dynamics.inputs

    def bind(self, /, **values: Any) -> Self:
        """This system with values for some names, such as noise levels that were estimated."""
        dynamics = self._dynamics
        if strangers := [name for name in values if name not in dynamics.names]:
            raise unknown(strangers[0], dynamics.names, "input")
        given = {name: as_array(value, f"the value of {name!r}") for name, value in values.items()}
        bound = FrozenMap({**dynamics.bound, **given})
        return self._replace(_dynamics=dynamics._replace(bound=bound))

    def filter(self, table: Any) -> Track:
        """The state in each row, given the readings up to and including that row."""
        return Track.of(self._dynamics, self._start(), Sheet(table), smooth=False)

    def smooth(self, table: Any) -> Track:
        """The state in each row, given all the readings."""
        return Track.of(self._dynamics, self._start(), Sheet(table), smooth=True)

    def forecast(self, table: Any, future: Any) -> Track:
        """The rows after a table: ``future`` is their number, or a table of their known inputs."""
        return self.filter(table).forecast(future)

    def start(self, history: Any = None) -> Live:
        """A filter to feed one row at a time: from the first, or after the table ``history``."""
        if history is None:
            return Live.of(self._dynamics, self._start(), 0.0)
        track = self.filter(history)
        return Live.of(self._dynamics, track._end, track.log_likelihood)

    def __or__(self, table: Any) -> Likelihood:
        return Likelihood(self, table)

    def _start(self) -> Belief:
        return Belief.of(self.initial._normal)

    def _terms(self, table: Any) -> tuple[Term, ...]:
        if isinstance(table, Operand):
            super().__or__(table)
        return (Filtered.of(self._dynamics, self.initial, Sheet(table)),)

    def __repr__(self) -> str:
        given = f" given {listing(self.inputs)}" if self.inputs else ""
        return f"StateSpace of {listing(self.initial.names)}{given}"
