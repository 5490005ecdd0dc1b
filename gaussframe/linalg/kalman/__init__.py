"""Kalman filtering and smoothing on bare arrays.

``belief`` takes one step in square-root form, and ``stepwise`` a run of them: accurate for any
system. Three quicker ways each judge their own rounding, and give way to it where they must:

- ``banded`` solves for the whole path at once, if nothing is exact;
- ``blocked`` takes thousands of steps together in covariance form (``recursion`` on ``stacks``);
- ``online`` takes one live row in a single factorisation.

``sweep`` chooses among them for a track, and ``likelihood`` for a batch of points.
"""
