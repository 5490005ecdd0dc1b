"""One round of nutpie's chains, run in step so that the problem gets their points as a batch."""

import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gaussframe as gf

# A difference's step, as a share of the posterior's width along that axis with the others held.
STEP = 1e-3
# A covariance is estimated only from this many draws for each dimension.
DRAWS_PER_DIMENSION = 20
# Zero likelihood within this many prior sds is a wall; further out, a step has run away.
WALL_REACH = 8.0
# How often to look whether a chain is still wanted.
WAIT_SECONDS = 0.1


class Frame(NamedTuple):
    """Coordinates x, with ``z = center + factor @ x``, in which the posterior is about white."""

    center: np.ndarray
    factor: np.ndarray

    def whiten(self, z: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.factor, (z - self.center).T).T

    def restore(self, x: np.ndarray) -> np.ndarray:
        return self.center + x @ self.factor.T

    def fitted(self, z: np.ndarray) -> "Frame":
        """The frame of draws (chains, draws, dim), shrunk to their scales in this one if few."""
        dim = len(self.center)
        x = self.whiten(z.reshape(-1, dim))
        cov, trust = np.atleast_2d(np.cov(x.T)), len(x) / (len(x) + DRAWS_PER_DIMENSION * dim)
        shrunk = trust * cov + (1 - trust) * np.diag(cov.diagonal())
        return Frame(self.restore(x.mean(axis=0)), self.factor @ np.linalg.cholesky(shrunk))


class Chain:
    """What nutpie calls for one chain. It notes the draws whose path ended at a wall.

    nutpie counts those as divergent, but turning back at a zero density biases nothing.
    """

    def __init__(self, ask: Callable[[np.ndarray], Any]) -> None:
        self._ask, self._at_wall = ask, False
        self.abandoned = False

    def log_density(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, slopes, self._at_wall = self._ask(x)
        except CancelledError:
            # An exception would make nutpie panic. Any density will do until it is cancelled.
            self.abandoned = True
            return float(-x @ x / 2), -x
        return value, slopes

    def wait(self, sampler: Any) -> Any:
        """The sampler's trace, once it has run to its end."""
        while not self.abandoned:
            try:
                return sampler.wait(timeout=WAIT_SECONDS)
            except TimeoutError:
                continue
            except RuntimeError as error:
                cause = str(error).splitlines()[0]
                raise gf.ConvergenceError(f"nutpie stopped: {cause}") from error
        sampler.cancel()
        raise CancelledError

    def record(self, x: np.ndarray) -> dict[str, np.ndarray]:
        return {"x": x.copy(), "at_wall": np.array([float(self._at_wall)])}


def advance(
    problem: gf.Problem,
    frame: Frame,
    starts: np.ndarray,
    tuning: int,
    draws: int,
    target_accept: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int]:
    """Tune a chain from each start, and run it. Returns z (chains, draws, dim), and divergences."""
    with warnings.catch_warnings():
        # ArviZ, which nutpie imports, announces its next version.
        warnings.simplefilter("ignore", FutureWarning)
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

    steps = STEP / np.linalg.norm(np.linalg.inv(frame.factor), axis=0)

    def score(x: np.ndarray) -> Any:
        with np.errstate(all="ignore"):
            z = frame.restore(x)
            values, slopes = problem.gradient(z, steps)
            walls = (values == -np.inf) & (np.abs(z).max(axis=1) < WALL_REACH)
            return zip(values.tolist(), slopes @ frame.factor, walls, strict=True)

    def run(start: np.ndarray, seed: int, ask: Callable[[np.ndarray], Any]) -> Any:
        chain = Chain(ask)
        model = from_pyfunc(
            problem.dim,
            lambda: chain.log_density,
            lambda *_: chain.record,
            [np.dtype(float)] * 2,
            [(problem.dim,), (1,)],
            ["x", "at_wall"],
            make_initial_point_fn=lambda _: start.copy(),
        )
        options: dict[str, Any] = {"chains": 1, "cores": 1, "progress_bar": False}
        options |= {"draws": draws, "tune": tuning, "seed": seed, "target_accept": target_accept}
        trace = chain.wait(nutpie.sample(model, blocking=False, **options))
        diverged = trace.sample_stats.diverging.values[0]
        excused = trace.posterior.at_wall.values[0, :, 0] > 0
        return frame.restore(trace.posterior.x.values[0]), np.sum(diverged & ~excused)

    pairs = zip(frame.whiten(starts), rng.integers(2**32, size=len(starts)).tolist(), strict=True)
    z, divergences = zip(*gf.in_step([partial(run, *pair) for pair in pairs], score), strict=True)
    return np.array(z), int(sum(divergences))
