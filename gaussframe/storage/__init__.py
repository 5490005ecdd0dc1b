"""Saving and loading, in a versioned format that holds no code."""

from gaussframe.storage.archive import load, save

__all__ = ["load", "save"]
