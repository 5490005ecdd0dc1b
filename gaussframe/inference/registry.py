"""The hook that backends come in through, and the registry of those that have."""

import functools
from importlib import metadata
from typing import Any

import pluggy

from gaussframe.errors import GaussframeError, PluginError, UnknownNameError, unknown

PROJECT = "gaussframe"

hookimpl = pluggy.HookimplMarker(PROJECT)
"""Marks a plugin's ``gaussframe_backends`` function."""


class Hooks:
    @pluggy.HookspecMarker(PROJECT)
    def gaussframe_backends(self) -> Any:
        """Return a list of backends."""


class Registry:
    """The plugins present. One that is broken is set aside with its cause, and stops no other."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager(PROJECT)
        self._manager.add_hookspecs(Hooks)
        self._offers: dict[str, dict[str, Any]] = {}
        self.backends: dict[str, Any] = {}
        self.broken: dict[str, BaseException] = {}
        self.contested: dict[str, str] = {}

    def load_installed(self) -> None:
        """Register every entry point, the built-in backends first."""
        points = metadata.entry_points(group=PROJECT)
        for point in sorted(points, key=lambda p: (not p.module.startswith(f"{PROJECT}."), p.name)):
            try:
                plugin = point.load()
                if not self._manager.is_registered(plugin):
                    self.register(plugin, f"{point.name} ({point.value})", installed=True)
            except (Exception, SystemExit) as error:
                self.broken[point.name] = error

    def register(self, plugin: Any, name: str | None = None, installed: bool = False) -> None:
        if self._manager.is_registered(plugin):
            return
        name = name or str(getattr(plugin, "__name__", f"{type(plugin).__name__} {id(plugin):#x}"))
        while self._manager.has_plugin(name):
            name += "'"
        try:
            self._manager.register(plugin, name)
            offered = self._collect(plugin, name)
            clashes = {
                key: f"two plugins offer a backend named {key!r}: {owner} and {name}"
                for owner, theirs in self._offers.items()
                for key in offered.keys() & theirs.keys()
            }
            if clashes:
                if installed:
                    # Neither user's choice nor load order says which is meant.
                    self.contested |= clashes
                raise PluginError("; ".join(clashes.values()) + "; rename or remove one")
        except Exception as error:
            if self._manager.has_plugin(name):
                self._manager.unregister(name=name)
            if isinstance(error, GaussframeError):
                raise
            raise PluginError(f"the plugin {name} cannot be registered: {error}") from error
        self._offers[name] = offered
        self.backends |= offered

    def unregister(self, plugin: Any) -> None:
        name = self._manager.get_name(plugin)
        if name is None:
            raise PluginError(f"{plugin!r} is not a registered plugin")
        self._manager.unregister(name=name)
        for key in self._offers.pop(name):
            del self.backends[key]

    def _collect(self, plugin: Any, name: str) -> dict[str, Any]:
        """The backends that one plugin offers, checked against the contract."""
        hooks = {caller.name for caller in self._manager.get_hookcallers(plugin) or ()}
        if strangers := hooks - {"gaussframe_backends"}:
            raise PluginError(
                f"in {name}: {unknown(min(strangers), ['gaussframe_backends'], 'hook')}"
            )
        if not hooks:
            raise PluginError(
                f"the plugin {name} has no hook; give it a function gaussframe_backends, "
                "marked @gf.hookimpl, that returns a list of backends"
            )
        others = self._manager.get_plugins() - {plugin}
        lists = self._manager.subset_hook_caller("gaussframe_backends", others)()
        offered: dict[str, Any] = {}
        for backend in (backend for backends in lists for backend in backends):
            require_backend(backend)
            if backend.name in offered:
                raise PluginError(f"the plugin {name} offers two backends named {backend.name!r}")
            offered[backend.name] = backend
        return offered

    def find(self, backend: Any) -> Any:
        """The backend of this name; an object that is one passes through."""
        if not isinstance(backend, str):
            return require_backend(backend)
        if backend in self.contested:
            raise PluginError(f"{self.contested[backend]}; uninstall one")
        if backend in self.backends:
            return self.backends[backend]
        causes = "".join(
            f". The plugin {name!r} failed to load: {type(error).__name__}: {error}"
            for name, error in self.broken.items()
        )
        present = ", ".join(map(repr, ["auto", *self.backends]))
        message = f"unknown backend {backend!r}; those present are {present}{causes}"
        if backend in self.broken:
            raise PluginError(message) from self.broken[backend]
        raise UnknownNameError(message)


def require_backend(backend: Any) -> Any:
    name = getattr(backend, "name", None)
    methods = all(callable(getattr(backend, method, None)) for method in ("refuses", "run"))
    if isinstance(backend, type) or not methods or not isinstance(name, str) or name == "auto":
        raise PluginError(
            f"{backend!r} is not a backend: that is an instance with a name other than 'auto', "
            "and methods refuses(problem) and run(problem, settings)"
        )
    return backend


@functools.cache
def registry() -> Registry:
    """This process's registry. Installed plugins load on first use."""
    loaded = Registry()
    loaded.load_installed()
    return loaded
