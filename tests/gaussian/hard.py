"""Reading and scoring the ill-conditioned cases, which have 60-digit answers."""

import json

import numpy as np


def hard_cases(cases, kind):
    found = {
        path.stem: json.loads(path.read_text())
        for path in sorted((cases / "hard-gaussians").glob("*.json"))
    }
    assert len(found) == 35
    return {name: case for name, case in found.items() if case["kind"] == kind}


def digits(mean, std, true_mean, true_std, prior_std):
    """The fewest correct digits among the means and standard deviations."""
    mean, std, true_mean, true_std, prior_std = map(
        np.asarray, (mean, std, true_mean, true_std, prior_std)
    )
    std_scale = np.where(true_std > 0, true_std, np.where(prior_std > 0, prior_std, 1))
    errors = [
        abs(mean - true_mean) / np.maximum(abs(true_mean), true_std),
        abs(std - true_std) / std_scale,
    ]
    return -np.log10(max(np.max(errors), 1e-17))
