"""Each mistake with a linear model gets an error that names its cause."""

import numpy as np
import pytest

import gaussframe as gf

G = gf.Gaussian({"a": 0, "b": [0, 0]}, np.eye(3))
LINE = gf.LinearModel({"y": {"a": [1, 2, 3]}}, noise={"y": 1})
DATA = {"y": [1, 2, 3]}


def model(weights, noise=1, **more):
    return gf.LinearModel({"y": weights}, noise={"y": noise}, **more)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: gf.LinearModel({}), ValueError, "needs an output"),
        (lambda: gf.LinearModel({"y": np.eye(2)}), TypeError, "weights of 'y' must map names"),
        (lambda: model({"a": [1, np.nan]}), ValueError, "'a' in the weights of 'y' holds NaN"),
        (lambda: model({"a": "x"}), TypeError, "text"),
        (lambda: model({"a": 1}, -1), ValueError, "negative"),
        (lambda: model({"a": 1}, offset={"Y": 1}), KeyError, "did you mean 'y'"),
        (lambda: G >> model({"A": 1}), KeyError, "did you mean 'a'"),
        (lambda: G >> model({"b": np.eye(3)}), ValueError, "output's followed by the input's"),
        (lambda: G >> model({"a": [1, 2, 3], "b": 1}), ValueError, "shapes in 'y' disagree"),
        (lambda: G >> model({"a": [1, 2, 3]}, [1, 2]), ValueError, "noise std of 'y' has shape"),
        (lambda: G >> model({"a": 1}, "a"), ValueError, "not Gaussian"),
        (lambda: G >> model({"a": 1}, "sigma"), KeyError, "'sigma'"),
        (lambda: G >> model({"a": 1}, gf.noise.Poisson()), ValueError, "not Gaussian"),
        (lambda: G >> gf.LinearModel({"a": {"a": 1}}), ValueError, "duplicate variable 'a'"),
        (lambda: gf.Prior({"a": 1}) >> LINE, TypeError, "must be a Gaussian"),
        (lambda: LINE >> G, TypeError, "Gaussian first"),
        (lambda: G * LINE | DATA, TypeError, r"prior \* \(model \| data\)"),
        (lambda: (LINE | DATA) * G, TypeError, "prior first"),
        (lambda: G | LINE, TypeError, "no meaning"),
        (lambda: G["b"] * (LINE | DATA), KeyError, "no prior for 'a'"),
        (lambda: LINE | {"Y": 1}, KeyError, "did you mean 'y'"),
        (lambda: LINE | {"y": [1, 2, np.inf]}, ValueError, "infinite"),
        (lambda: G * (LINE | {"y": [1, 2]}), ValueError, r"data has shape \(2,\)"),
        (lambda: G * (LINE | {"y": [[1], [2], [3]]}), ValueError, r"data has shape \(3, 1\)"),
        (lambda: G * (model({"b": [1, 2]}) | {"y": [1, 2]}), ValueError, "np.diag"),
        (lambda: (G * (model({"a": 1e300}, 1e-99) | DATA)).infer(), ValueError, "overflow"),
        (lambda: (G * (model({"a": 1}, 0) | DATA)).infer(), ValueError, "'y.*contradicts"),
        (lambda: (G >> model({"a": np.ones(10**6)})).cov, ValueError, "GiB"),
    ],
)
def test_mistake(mistake, kind, words):
    with pytest.raises(kind, match=words) as caught:
        mistake()
    assert isinstance(caught.value, gf.GaussframeError)
