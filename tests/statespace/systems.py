"""Systems that several tests use, and the ways to read a track."""

import numpy as np

import gaussframe as gf


def local_level(step="step", error="error", mean=0.0, std=1e7**0.5):
    return gf.StateSpace(
        gf.Gaussian({"level": mean}, std={"level": std}),
        gf.LinearModel({"level": {"level": 1.0}}, noise={"level": step}),
        gf.LinearModel({"y": {"level": 1.0}}, noise={"y": error}),
    )


def random_system(seed, rows, states=4, readings=2, empty=0.1):
    """A stable system with correlated noise, its matrices, and readings simulated from it."""
    rng = np.random.default_rng(seed)
    move, weights = rng.normal(size=(states, states)), rng.normal(size=(readings, states))
    move *= 0.95 / abs(np.linalg.eigvals(move)).max()
    shocks, noise = (
        np.linalg.cholesky(np.cov(rng.normal(size=(n, 3 * n + 3))).reshape(n, n))
        for n in (states, readings)
    )
    path = rng.normal(size=(rows, states)) @ shocks.T
    for row in range(1, rows):
        path[row] += move @ path[row - 1]
    y = path @ weights.T + rng.normal(size=(rows, readings)) @ noise.T
    y[rng.random(y.shape) < empty] = np.nan
    matrices = move, shocks @ shocks.T, weights, noise @ noise.T
    system = gf.StateSpace(
        gf.Gaussian({"x": np.zeros(states)}, np.eye(states)),
        gf.LinearModel({"x": {"x": move}}, noise={"x": gf.noise.Correlated(matrices[1])}),
        gf.LinearModel({"y": {"x": weights}}, noise={"y": gf.noise.Correlated(matrices[3])}),
    )
    return system, matrices, y


def statsmodels_smoother(matrices, y):
    """The compiled smoother, asked for the states' means and covariances alone."""
    from statsmodels.tsa.statespace import kalman_smoother

    move, shocks, weights, noise = matrices
    smoother = kalman_smoother.KalmanSmoother(
        len(noise), len(move), transition=move, selection=np.eye(len(move)), state_cov=shocks,
        design=weights, obs_cov=noise,
    )  # fmt: skip
    smoother.smoother_output = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    smoother.bind(np.ascontiguousarray(y))
    smoother.initialize_known(np.zeros(len(move)), np.eye(len(move)))
    return smoother


def matrix(table):
    """A dict of columns, with a line for each row."""
    return np.column_stack(list(table.values()))


def rows_of(table):
    return [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]


def stepped(system, table):
    """The live state after each row."""
    states = [system.start()]
    for row in rows_of(table):
        states.append(states[-1].step(row))
    return states[1:]
