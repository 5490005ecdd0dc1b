"""One object for each kind of record that the format holds. All data are simulated."""

import numpy as np
from scipy import stats

import gaussframe as gf
from gaussframe.__main__ import culture

X = np.linspace(0, 1, 6)
Y = np.array([1.1, 1.3, 1.9, 2.1, 2.7, 2.9])
COEFFICIENTS = gf.Gaussian({"a": 0, "b": 0}, std={"a": 3, "b": 3}, units={"a": "µg/L"})


def line(noise):
    return gf.LinearModel({"y": {"a": 1.0, "b": X}}, offset={"y": 0.1}, noise={"y": noise})


def every_noise():
    noises = {
        "normal": gf.noise.Normal(0.1, relative="share"),
        "correlated": gf.noise.Correlated(np.eye(6) + 0.5),
        "drifting": gf.noise.Autocorrelated("sigma", 2.0, X),
        "factor": gf.noise.LogNormal(0.2),
        "heavy": gf.noise.StudentT(0.3, 4),
        "counts": gf.noise.Poisson(),
    }
    weights = {name: {"a": 1.0, "b": X} for name in [*noises, "exact"]}
    return gf.LinearModel(weights, noise=noises).bind(share=0.05)


def fit():
    runs = {name: np.array(column) for name, column in culture().sample(20, rng=1).items()}
    runs["pH"][3], runs["sum"] = np.nan, runs["VCD"] + runs["Temp"]
    return gf.fit(runs | {"lot": list("ab") * 10}, log=["Titer"])


def singular():
    return gf.Gaussian({"w": [[1, 2], [3, 4]]}, np.ones((4, 4)) + np.diag([0, 0, 1, 1e-8]))


def quartic():
    prior = gf.Prior({"z1": stats.uniform(-2, 4), "z2": stats.beta(2, 3, -2, 4), "c": 1.5})
    return prior * gf.Likelihood.from_log(lambda z1, z2: -(z1**4) / 10 - (2 * z2 - z1**2) ** 2 / 2)


def unknown_noise():
    return (COEFFICIENTS & gf.Prior({"sigma": stats.expon()})) * (line("sigma") | {"y": Y})


SPECIMENS = {
    "gaussian": culture,
    "conditioned": lambda: culture() | {"VCD": gf.Measured(20, std=1.5), "pH": 7.1},
    "singular": lambda: singular() | {"w[0,0]": 1.5},
    "fit": fit,
    "fit-given": lambda: fit() | {"VCD": 20},
    "linear-model": every_noise,
    "exact": lambda: (COEFFICIENTS * (line(0.2) | {"y": Y})).infer(),
    "grid": lambda: quartic().infer("quadrature", tolerance=1e-3),
    "subset": lambda: quartic().infer("quadrature", tolerance=1e-3)["z2"],
    "mixture": lambda: unknown_noise().infer("quadrature"),
    "draws": lambda: quartic().infer("importance", ess=50),
}


def reading(value):
    """What a user reads from an object, as plain numbers."""
    if isinstance(value, gf.LinearModel):
        rest = {"sigma": 0.5}
        prior = gf.Gaussian({"a": 2, "b": 1} | rest, std={"a": 0, "b": 0, "sigma": 0})
        data = {name: np.round(Y + 1) for name in value.noise}
        return [(prior * (value | data)).infer().log_evidence]
    first = value.summary()["variable"][-1]
    numbers = [value.mean, value.std, *value.interval(0.9), np.ravel(value.cov)]
    numbers.append([value.probability({first: gf.Above(value.mean[first])})])
    if isinstance(value, gf.FittedGaussian):
        row = {name: [1.01 * value.mean[name]] for name in value.names}
        numbers.append(value.predict(row, "Titer").std["Titer"])
    return np.concatenate([np.asarray(part) for part in numbers]).tolist()
