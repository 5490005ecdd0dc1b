"""The textbook filter and smoother in arithmetic of many digits, as an independent answer."""

import mpmath
import numpy as np


def exact(series, mean, factor, digits=120):
    """The filtered and smoothed means and stds, and the log likelihood."""
    with mpmath.workdps(digits):
        lift = np.frompyfunc(mpmath.mpf, 1, 1)
        size, tiny = len(mean), mpmath.mpf(10) ** (-digits // 2)
        mean, cov, total, steps = lift(mean), lift(factor) @ lift(factor).T, 0, []
        for row, readings in enumerate(series.readings):
            move, drift, shocks = map(lift, series.transition.at(row))
            if row:
                mean, cov = move @ mean + drift, move @ cov @ move.T + shocks @ shocks.T
            weights, offset, noise = map(lift, series.observation.at(row))
            # The errors join the state, so that correlated readings can be taken one by one.
            joint = lift(np.zeros((size + len(noise),) * 2))
            joint[:size, :size], joint[size:, size:] = cov, noise @ noise.T
            mean, updates = np.concatenate([mean, offset]), []
            for at in np.flatnonzero(~np.isnan(readings)):
                line = np.concatenate([weights[at], lift(np.eye(len(noise))[at])])
                variance, miss = line @ joint @ line, readings[at] - line @ mean
                if variance > tiny:
                    gain = joint @ line / variance
                    mean, joint = mean + gain * miss, joint - np.outer(gain, gain) * variance
                    total -= (miss**2 / variance + mpmath.log(2 * mpmath.pi * variance)) / 2
                    updates.append((line, gain, miss, variance))
            mean, cov = mean[:size], joint[:size, :size]
            cov = (cov + cov.T) / 2
            steps.append((mean, cov, move, updates))
        smoothed = _smoothed(steps, size, len(series.readings.T))
        return _floats([step[:2] for step in steps], tiny), _floats(smoothed, tiny), float(total)


def _smoothed(steps, size, readings):
    score, information, moments = np.zeros(size, object), np.zeros((size, size), object), []
    for mean, cov, move, updates in reversed(steps):
        moments.append((mean + cov @ score, cov - cov @ information @ cov))
        score, information = np.pad(score, (0, readings)), np.pad(information, (0, readings))
        for line, gain, miss, variance in reversed(updates):
            kept = np.eye(len(line)) - np.outer(gain, line)
            score = kept.T @ score + line * miss / variance
            information = kept.T @ information @ kept + np.outer(line, line) / variance
        score, information = move.T @ score[:size], move.T @ information[:size, :size] @ move
    return moments[::-1]


def _floats(moments, tiny):
    means = np.array([mean for mean, _ in moments], float)
    variances = np.array([cov.diagonal() for _, cov in moments])
    return means, np.sqrt(np.where(variances > tiny, variances, 0).astype(float))
