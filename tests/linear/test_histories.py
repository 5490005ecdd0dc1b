"""Random sequences of operations, beside the same ones on a plain mean and factor."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import gaussframe as gf


class History:
    """A Gaussian, and every element that it ever held, with the true value of each."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.factor = [np.eye(3), rng.standard_normal((3, 5)), rng.standard_normal((3, 2))][
            seed % 3
        ]
        self.mean = rng.standard_normal(3)
        self.truth = self.mean + self.factor @ rng.standard_normal(self.factor.shape[1])
        self.labels = ["a", "b[0]", "b[1]"]
        spread = {"cov": self.factor @ self.factor.T} if seed % 3 else {"std": {"a": 1, "b": 1}}
        self.g = gf.Gaussian({"a": self.mean[0], "b": self.mean[1:]}, **spread)

    def places(self, g):
        return [self.labels.index(label) for label in g.layout.labels]

    def outputs(self, weights, stds):
        """Add noisy or exact outputs to the plain copy; return their name and true values."""
        name, count = f"y{len(self.labels)}", len(stds)
        self.labels += [f"{name}[{i}]" for i in range(count)]
        self.mean = np.append(self.mean, weights @ self.mean + 1)
        errors = stds * self.rng.standard_normal(count)
        self.truth = np.append(self.truth, weights @ self.truth + 1 + errors)
        whole = block_diag(self.factor, np.diag(stds))
        whole[-count:, :-count] = weights @ self.factor
        self.factor = whole
        return name, self.truth[-count:]

    def model(self):
        weights, stds = np.zeros((2, len(self.labels))), self.rng.choice([0, 0.5], 2)
        terms = {}
        for name in self.g.names[-2:]:
            at = self.places(self.g[name])
            weights[:, at] = self.rng.integers(-2, 3, (2, len(at)))
            terms[name] = weights[:, at].reshape(2, *np.shape(self.g.mean[name]))
        name, values = self.outputs(weights, stds)
        return gf.LinearModel({name: terms}, {name: 1.0}, {name: stds}), {name: values}

    def know(self, *places):
        for place in places:
            row = self.factor[place]
            if row @ row > 1e-18:
                gain = self.factor @ row / (row @ row)
                self.mean = self.mean + gain * (self.truth[place] - self.mean[place])
                self.factor = self.factor - np.outer(gain, row)

    def extend(self):
        return self.g >> self.model()[0]

    def infer(self):
        model, data = self.model()
        self.know(-2, -1)
        return (self.g * (model | data)).infer().gaussian

    def observe(self):
        chosen = self.rng.permutation(self.places(self.g))[: min(2, self.g.layout.size - 1)]
        self.know(*chosen)
        return self.g | {self.labels[place]: self.truth[place] for place in chosen}

    def measure(self):
        place = self.rng.choice(self.places(self.g))
        _, value = self.outputs(np.eye(len(self.labels))[[place]], np.array([0.7]))
        self.know(-1)
        return self.g | {self.labels[place]: gf.Measured(value.item() - 1, 0.7)}

    def marginal(self):
        return self.g[self.rng.permutation(self.g.names)[:3].tolist()]

    def travel(self):
        return pickle.loads(pickle.dumps(self.g))


def check(seed):
    story = History(seed)
    steps = [story.extend] * 3 + [story.observe] * 4
    steps += [story.infer, story.measure, story.marginal, story.travel]
    for step in story.rng.choice(steps, 8):
        story.g = g = step()
        at = story.places(g)
        assert_allclose(g.mean, story.mean[at], atol=1e-7, err_msg=f"{seed} {step}")
        assert_allclose(g.cov, (story.factor @ story.factor.T)[np.ix_(at, at)], atol=1e-7)
        for label, mean, std in zip(
            g.layout.labels, *map(np.asarray, (g.mean, g.std)), strict=True
        ):
            if std == 0:
                with pytest.raises(gf.ContradictionError, match=label.partition("[")[0]):
                    g | {label: mean + 0.01}


def test_any_sequence_of_operations():
    for seed in range(60):
        check(seed)
