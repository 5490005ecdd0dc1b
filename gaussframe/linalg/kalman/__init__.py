"""Kalman filtering and smoothing on bare arrays.

``belief`` takes one step in square-root form, and ``stepwise`` a run of them: accurate for any
system. ``blocked`` takes thousands of steps at once in covariance form, and bounds its own
rounding. ``sweep`` and ``likelihood`` use it wherever that bound allows, and steps elsewhere.
"""
