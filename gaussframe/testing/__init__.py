"""Checks for the authors of plugins."""

from gaussframe.testing.conformance import check_backend

__all__ = ["check_backend"]
