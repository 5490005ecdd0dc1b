"""The link from a result back to the posterior that it answers."""

import pickle
from typing import Any


class Origin:
    """Holds a posterior so that its result always pickles, whatever the user's model is made of.

    It travels by cloudpickle, is opened only when needed, and is left behind if it cannot travel.
    """

    def __init__(self, posterior: Any = None, packed: bytes | None = None) -> None:
        self._posterior, self._packed = posterior, packed

    def open(self) -> Any:
        """The posterior, or None."""
        if self._packed is not None:
            self._posterior, self._packed = pickle.loads(self._packed), None
        return self._posterior

    def __deepcopy__(self, memo: Any) -> "Origin":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        try:
            return Origin, (None, self._packed or cloudpickle.dumps(self._posterior))
        except (pickle.PicklingError, TypeError):
            return Origin, ()
