"""The cost of an evaluation of an ODE model, against a loop of ``solve_ivp``."""

import numpy as np
from scipy import stats
from scipy.integrate import solve_ivp

import gaussframe as gf
from tests.benchmarks.harness import report, seconds

RTOL = 1e-8
PEER_POINTS = 8


def monod(t, X, S, P, mu_max, Ks, Y):
    growth = mu_max * S / (Ks + S) * X
    return {"X": growth - 0.02 * X, "S": -growth / Y, "P": 0.3 * growth + 0.05 * X}


def feed(S):
    return {"S": S + 5}


def predator_prey(t, prey, predator, a, b, c):
    return {"prey": (a - b * predator) * prey, "predator": (0.03 * prey - c) * predator}


def robertson(t, A, B, C, k1, k2, k3):
    slow, fast, back = k1 * A, k2 * B * B, k3 * B * C
    return {"A": back - slow, "B": slow - fast - back, "C": fast}


def forced(t, x, v, k, c):
    return {"x": v, "v": np.sin(2 * t) - k * x - c * v}


# The equations, initial values, typical inputs, times, event times, and the peer's methods.
SYSTEMS = {
    "batch": (monod, {"X": 0.3, "S": 20.0, "P": 0.0}, {"mu_max": 0.6, "Ks": 2.0, "Y": 0.4},
              np.arange(1.0, 11), [], ("RK45", "LSODA")),
    "fed-batch": (monod, {"X": 0.3, "S": 20.0, "P": 0.0}, {"mu_max": 0.6, "Ks": 2.0, "Y": 0.4},
                  np.arange(1.0, 15), [3.0, 5.0, 7.0, 9.0, 11.0], ("RK45", "LSODA")),
    "predator-prey": (predator_prey, {"prey": 30.0, "predator": 4.0},
                      {"a": 0.55, "b": 0.028, "c": 0.8}, np.arange(1.0, 21), [], ("RK45", "LSODA")),
    "forced": (forced, {"x": 1.0, "v": 0.0}, {"k": 2.0, "c": 0.3}, np.arange(1.0, 11), [],
               ("RK45", "LSODA")),
    "stiff": (robertson, {"A": 1.0, "B": 0.0, "C": 0.0}, {"k1": 0.04, "k2": 3e7, "k3": 1e4},
              np.geomspace(0.01, 1e4, 10), [], ("LSODA",)),
}  # fmt: skip


def by_hand(rhs, initial, inputs, times, feeds, method, rtol=RTOL):
    """What one would write with SciPy: a solve from each feed to the next."""
    names, states, start, rows = list(initial), np.array(list(initial.values())), 0.0, []
    constants = tuple(inputs.values())

    def rates(t, y):
        return list(rhs(t, *y, *constants).values())

    for stop in [*feeds, times[-1]]:
        inside = times[(times > start) & (times <= stop)]
        found = solve_ivp(rates, (start, stop), states, method, inside, rtol=rtol, atol=1e-4 * rtol)
        rows.append(found.y)
        states, start = found.y[:, -1] + 5.0 * (np.array(names) == "S"), stop
    return np.hstack(rows)


def compare(name, rhs, initial, typical, times, feeds, methods):
    prior = gf.Prior({key: stats.lognorm(0.2, scale=value) for key, value in typical.items()})
    draws = prior.sample(10_000, rng=0)
    points = [{key: draws[key][row] for key in typical} for row in range(PEER_POINTS)]
    peers = {
        method: seconds(
            lambda m=method: [by_hand(rhs, initial, p, times, feeds, m) for p in points], 2
        )
        / PEER_POINTS
        for method in methods
    }
    truth = np.array([by_hand(rhs, initial, p, times, feeds, "LSODA", 1e-12) for p in points])
    for vectorized, count, target in ((False, 32, 3), (True, 1000, 50), (True, 10_000, 50)):
        events = [(feeds, feed)] if feeds else []
        model = gf.ODEModel(rhs, initial, times, events=events, vectorized=vectorized, rtol=RTOL)
        batch = gf.Values(draws.layout, np.asarray(draws)[:count])
        found = model.simulate(batch)
        ours = np.stack([found[state][:PEER_POINTS] for state in initial], axis=1)
        error = np.max(np.abs(ours - truth) / np.abs(truth).max(axis=2, keepdims=True))
        assert error < 1e-5, (name, error)
        cost = seconds(lambda m=model, b=batch: m.simulate(b), 2) / count
        job = f"{name}, {f'vectorized by {count}' if vectorized else 'plain'} (error {error:.0e})"
        for method, theirs in peers.items():
            report(job, 1e6 * cost, f"solve_ivp {method}", 1e6 * theirs, target, "µs")


def main():
    for name, system in SYSTEMS.items():
        compare(name, *system)
