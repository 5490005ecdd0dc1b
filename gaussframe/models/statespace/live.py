"""The filter, one row at a time."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.linalg.kalman.belief import Belief
from gaussframe.linalg.kalman.online import MOST_KEPT, Outcome, Root
from gaussframe.linalg.kalman.series import Contradicted, Overflowed
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import row_norms
from gaussframe.linalg.spread import Factored
from gaussframe.models.statespace.dynamics import Dynamics
from gaussframe.models.statespace.plan import Plan, kind_of
from gaussframe.models.statespace.sheet import Row
from gaussframe.models.statespace.track import Track, forecast
from gaussframe.variables import Frozen, Layout, Values, as_mapping


@attrs.frozen(slots=False, eq=False, repr=False)
class Live(Frozen):
    """The state after the rows so far, from ``system.start()``. It keeps none of those rows.

    It never changes: write ``live = live.step(row)``.
    """

    _dynamics: Dynamics
    _state: Belief | Root
    log_likelihood: float
    """The log density of the readings so far."""
    _outputs: Layout
    _outcome: Outcome | None

    @classmethod
    def of(cls, dynamics: Dynamics, start: Belief, log_likelihood: float) -> "Live":
        """Before any row is stepped."""
        return cls(dynamics, start, log_likelihood, Layout.of({}), None)

    def step(self, row: Mapping[str, Any]) -> "Live":
        """Move on to the next row, and take in its readings. One that is left out is empty."""
        dynamics, state, plans = self._dynamics, self._state, self._plans
        if type(row) is not dict:
            row = as_mapping(row, "the row")
        kind = kind_of(row)
        if not (plan := plans.get(kind)) or (cells := plan.cells(row)) is None:
            plan, cells = Plan.of(dynamics, row, state.rows)
            if plan.lasts:
                plans = {**plans, kind: plan} if len(plans) < MOST_KEPT else {kind: plan}
        try:
            state, log_density, outcome = plan.step.take(state, cells)
        except (Contradicted, Overflowed):
            with dynamics.named_errors(Row(row, state.rows), plan.outputs):
                raise
        return self._assemble(
            _dynamics=dynamics,
            _state=state,
            log_likelihood=self.log_likelihood + log_density,
            _outputs=plan.outputs,
            _outcome=outcome,
            _plans=plans,
        )

    @cached_property
    def _plans(self) -> dict[tuple, Plan]:
        """The plan for each kind of row that has come, where the next such row can use it."""
        return {}

    @property
    def rows(self) -> int:
        """How many rows have been taken in."""
        return self._state.rows

    @property
    def mean(self) -> Values:
        """Each state's mean."""
        return Values(self._dynamics.states, self._state.mean)

    @property
    def std(self) -> Values:
        """Each state's standard deviation."""
        return Values(self._dynamics.states, row_norms(self._state.factor))

    @property
    def gaussian(self) -> Gaussian:
        """The joint distribution of the states."""
        spread = Factored.of(self._state.factor.copy())
        return Gaussian._of(self._dynamics.states, Normal.of(self._state.mean.copy(), spread))

    @property
    def innovations(self) -> Values:
        """The standardised innovation of each reading that the last row had."""
        return Values(self._outputs, self._outcome.innovations if self._outcome else np.empty(0))

    def forecast(self, future: Any) -> Track:
        """The rows to come: ``future`` is their number, or a table of their known inputs."""
        return forecast(self._dynamics, self._state.belief, future)

    def _content(self) -> Any:
        return self._dynamics, self.rows, self.log_likelihood, self.gaussian

    def __repr__(self) -> str:
        return f"Live state after {self.rows:,} rows\n{self.gaussian.summary()!r}"
