"""What is drawn is held against closed forms."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import gaussframe as gf
from gaussframe.__main__ import culture

CULTURE = culture()
X = np.linspace(0, 1, 12)
Y = 1 + 2 * X + 0.2 * np.random.default_rng(0).standard_normal(12)
LINE = gf.LinearModel({"y": {"a": 1.0, "b": X}}, noise={"y": 0.2})
POSTERIOR = gf.Gaussian({"a": 0, "b": 0}, std={"a": 3, "b": 3}) * (LINE | {"y": Y})


@pytest.fixture(scope="module")
def exact():
    return POSTERIOR.infer()


@pytest.fixture(scope="module")
def sampled():
    return POSTERIOR.infer("emcee", ess=4000)


def test_a_gaussian_density_is_the_normal_curve():
    ax = gf.plot.density({"before": CULTURE, "after": CULTURE | {"VCD": 20}}, "Titer")
    for line, (mean, std) in zip(ax.lines, [(3.5, 1.2), (4.46, 0.72)], strict=True):
        x, height = line.get_data()
        np.testing.assert_allclose(height, stats.norm(mean, std).pdf(x), rtol=1e-3)
    assert ax.get_xlabel() == "Titer (g/L)"
    assert [text.get_text() for text in ax.get_legend().texts] == ["before", "after"]


def test_a_prior_density_is_scipys():
    x, height = gf.plot.density(gf.Prior({"k": stats.gamma(3)})).lines[0].get_data()
    np.testing.assert_allclose(height, stats.gamma(3).pdf(x), rtol=1e-2)


def test_a_sampled_density_is_near_the_exact_one(exact, sampled):
    x, height = gf.plot.density(sampled, "b").lines[0].get_data()
    truth = stats.norm(exact.mean["b"], exact.std["b"]).pdf(x)
    assert np.abs(height - truth).max() < 0.12 * truth.max()


def test_a_constant_is_a_vertical_line():
    ax = gf.plot.density(gf.Gaussian({"a": 2.0}, std={"a": 0.0}))
    assert list(ax.lines[0].get_xdata()) == [2, 2]


def test_ellipses_hold_their_mass():
    pair = CULTURE["VCD", "Titer"]
    panel = gf.plot.pairs(pair).axes[2]
    for patch, mass in zip(panel.patches, [0.68, 0.95], strict=True):
        offsets = patch.get_xy() - np.asarray(pair.mean)
        squares = (offsets @ np.linalg.inv(pair.cov) * offsets).sum(axis=1)
        np.testing.assert_allclose(stats.chi2(2).cdf(squares), mass)


def test_pairs_show_the_data_of_a_fit():
    runs = CULTURE.sample(30, rng=0).to_frame()
    panel = gf.plot.pairs(gf.fit(runs), ["VCD", "Titer"], data=runs).axes[2]
    np.testing.assert_array_equal(panel.lines[0].get_xydata(), runs[["VCD", "Titer"]])


def test_the_heat_map_follows_the_names_given():
    ax = gf.plot.correlation(CULTURE, ["Titer", "VCD", "Temp"])
    expected = [[1, 0.8, -0.2], [0.8, 1, 0.3], [-0.2, 0.3, 1]]
    np.testing.assert_allclose(ax.images[0].get_array(), expected)


def test_the_joint_plot_shows_the_conditional():
    side = gf.plot.joint(CULTURE, "VCD", "Titer", observed=20).child_axes[0]
    height, y = side.lines[1].get_data()
    np.testing.assert_allclose(height, stats.norm(4.46, 0.72).pdf(y), rtol=1e-3)


def test_a_conditional_of_draws_is_centred_on_the_exact_one(exact, sampled):
    seen = exact.mean["a"] + exact.std["a"]
    height, y = gf.plot.joint(sampled, "a", "b", observed=seen).child_axes[0].lines[1].get_data()
    truth = exact.gaussian | {"a": seen}
    assert abs(np.average(y, weights=height) - truth.mean["b"]) < 0.2 * truth.std["b"]


def test_the_surface_is_cut_at_the_observed_value():
    ax = gf.plot.joint(CULTURE, "VCD", "Titer", observed={"VCD": 20}, surface=True)
    x, y, height = ax.lines[0].get_data_3d()
    truth = stats.multivariate_normal([15, 3.5], [[25, 4.8], [4.8, 1.44]])
    np.testing.assert_allclose(height, truth.pdf(np.c_[x, y]))


def test_bars_are_the_variance_removed():
    ax = gf.plot.variance_reduction(CULTURE, "Titer", ["VCD", "Glucose", "pH", "Temp"])
    ends = [bar.get_x() + bar.get_width() for bar in ax.containers[1]]
    np.testing.assert_allclose(ends, [64.0, 64.5, 65.7, 94.8], atol=0.05)


def test_a_band_is_the_predictive_interval(exact):
    ax = gf.plot.band(exact.predict(LINE), x=X, data=Y)
    design = np.c_[np.ones(12), X]
    mean = design @ np.asarray(exact.mean)
    std = np.sqrt((design @ exact.cov * design).sum(axis=1) + 0.04)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), mean)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), Y)
    top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx((mean + 1.959964 * std).max())


def test_residuals_are_standardised(exact):
    drawn = gf.plot.residuals(exact).lines[-1].get_ydata()
    np.testing.assert_allclose(drawn, (Y - exact.mean["a"] - exact.mean["b"] * X) / 0.2, atol=0.05)


def test_traces_show_every_chain(sampled):
    chains = sampled.to_arviz().posterior["b"].values
    lines = gf.plot.traces(sampled, "b").axes[0].lines
    assert {line.get_ydata().tobytes() for line in lines} == {chain.tobytes() for chain in chains}


@pytest.mark.parametrize("kind", ["gaussian", "fit", "exact", "sampled"])
def test_every_kind_of_distribution_takes_every_plot(kind, exact, sampled):
    fit = gf.fit(exact.sample(40, rng=0).to_frame())
    shown = {"gaussian": exact.gaussian, "fit": fit, "exact": exact, "sampled": sampled}[kind]
    assert isinstance(gf.plot.density(shown), Figure)
    assert isinstance(gf.plot.pairs(shown), Figure)
    _, (first, second, third, fourth) = pyplot.subplots(4)
    assert gf.plot.density(shown, "a", ax=first) is first
    assert gf.plot.correlation(shown, ax=second) is second
    assert gf.plot.joint(shown, "a", "b", observed=1.0, ax=third) is third
    assert gf.plot.variance_reduction(shown, "a", ax=fourth) is fourth


def test_names_stay_text():
    names = [r"$\nonsense{$", "_hidden"]
    odd = gf.Gaussian(dict.fromkeys(names, 0), [[1, 0.5], [0.5, 1]], units={names[1]: "$ per $"})
    drawn = [
        gf.plot.density({names[0]: odd, names[1]: odd}, names[0]),
        gf.plot.pairs(odd),
        gf.plot.correlation(odd),
        gf.plot.joint(odd, *names, observed=0.5),
        gf.plot.variance_reduction(odd, names[0]),
    ]
    for each in drawn:
        each.figure.canvas.draw()  # a bad formula would raise here
    assert drawn[0].get_legend().texts[1].get_text() == "_hidden"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gf.plot.density(POSTERIOR), r"call \.infer\(\)"),
        (lambda: gf.plot.density(CULTURE, "titer"), "did you mean 'Titer'"),
        (lambda: gf.plot.pairs(gf.Gaussian({"x": np.zeros(50)}, std={"x": 1})), "up to 12"),
        (lambda: gf.plot.traces(POSTERIOR.infer()), "nothing was sampled"),
        (lambda: gf.plot.band(POSTERIOR.infer().predict(LINE), x=[1, 2]), "12 points"),
        (lambda: gf.plot.pairs(CULTURE, ax=pyplot.subplots()[1]), "5 by 5 axes"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(gf.GaussframeError, match=message):
        call()
