"""Adding backends, and seeing which are present."""

from collections.abc import Mapping
from typing import Any

from gaussframe.inference.registry import registry
from gaussframe.variables import FrozenMap

__all__ = ["backends", "broken", "register", "unregister"]


def register(plugin: Any) -> None:
    """Add a module or object that has a ``gaussframe_backends`` hook.

    An installed package needs no call: it lists its module under the entry-point group
    ``gaussframe``.
    """
    registry().register(plugin)


def unregister(plugin: Any) -> None:
    """Remove a plugin and its backends, as before registering a new version in a notebook."""
    registry().unregister(plugin)


def backends() -> Mapping[str, Any]:
    """The backends present, by name."""
    return FrozenMap(registry().backends)


def broken() -> Mapping[str, BaseException]:
    """The installed plugins that failed to load, each with its error."""
    return FrozenMap(registry().broken)
