"""Simulation-based calibration of the samplers, on more experiments than the tests can afford."""

from tests.samplers.calibration import p_values

EXPERIMENTS = 200
# Of twelve uniform p-values, the least is below this about once in a hundred times.
LEAST_P_VALUE = 0.001


def main():
    for backend in ("emcee", "smc", "importance"):
        found = p_values(backend, EXPERIMENTS, ess=1000)
        verdict = "uniform" if min(found.values()) > LEAST_P_VALUE else "NOT UNIFORM"
        listed = ", ".join(f"{name} {p:.2f}" for name, p in found.items())
        print(f"{backend}: ranks in {EXPERIMENTS} experiments are {verdict}; p of {listed}")
