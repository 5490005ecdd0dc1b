"""A large regression against scikit-learn, and one reading at a time against filterpy."""

import numpy as np

import gaussframe as gf
from tests.benchmarks.harness import peak_bytes, report, seconds


def regression(rng, rows=1_000_000, width=50):
    from sklearn.linear_model import BayesianRidge

    design = rng.standard_normal((rows, width))
    data = design @ rng.standard_normal(width) + rng.standard_normal(rows)

    prior = gf.Gaussian({"beta": np.zeros(width)}, std={"beta": 1.0})

    def model():
        return gf.LinearModel({"y": {"beta": design}}, noise={"y": 1.0})

    def ours():
        return (prior * (model() | {"y": data})).infer()

    def through_the_joint():
        return (prior >> model()) | {"y": data}

    def theirs():
        """One step from our precisions, at which its first score is our evidence."""
        fixed = {"alpha_init": 1.0, "lambda_init": 1.0, "max_iter": 1}
        return BayesianRidge(fit_intercept=False, compute_score=True, **fixed).fit(design, data)

    result, peer = ours(), theirs()
    ridge = np.linalg.solve(design.T @ design + np.eye(width), design.T @ data)
    np.testing.assert_allclose(result.mean, ridge, atol=1e-10)
    np.testing.assert_allclose(result.log_evidence, peer.scores_[0], rtol=1e-9)
    np.testing.assert_allclose(through_the_joint().mean, ridge, atol=1e-10)
    peer_seconds = seconds(theirs, 2)
    for route, run in {"infer": ours, "joint": through_the_joint}.items():
        job = f"{rows:,} rows x {width} coefficients, by {route}"
        report(job, seconds(run, 3), "BayesianRidge", peer_seconds, target=4)
        share = peak_bytes(run) / (design.nbytes + data.nbytes)
        print(f"{job}: peak memory {share:.2f} times the data (target under 2.5)")


def sequential(rng, steps=10_000, width=10):
    from filterpy.kalman import KalmanFilter

    design = rng.standard_normal((steps, width))
    data = (design @ rng.standard_normal(width) + rng.standard_normal(steps)).tolist()
    sensor = gf.LinearModel({"y": {"x": design[0]}}, noise={"y": 1.0})

    def ours(same_model=False, count=steps):
        belief = gf.Gaussian({"x": np.zeros(width)}, std={"x": 1.0})
        for row, value in zip(design[:count], data, strict=False):
            model = sensor if same_model else gf.LinearModel({"y": {"x": row}}, noise={"y": 1.0})
            result = (belief * (model | {"y": value})).infer()
            belief = result.gaussian
        return belief

    def through_the_joint():
        belief = gf.Gaussian({"x": np.zeros(width)}, std={"x": 1.0})
        for row, value in zip(design, data, strict=True):
            belief = (belief >> gf.LinearModel({"y": {"x": row}}, noise={"y": 1.0})) | {"y": value}
        return belief

    def theirs(evidence=False):
        kalman = KalmanFilter(dim_x=width, dim_z=1)
        for row, value in zip(design[:, None], data, strict=True):
            kalman.update(value, H=row)
            _ = evidence and kalman.log_likelihood
        return kalman

    np.testing.assert_allclose(ours().mean, theirs().x[:, 0])
    np.testing.assert_allclose(through_the_joint().mean, theirs().x[:, 0])

    def each(job):
        return seconds(job, 3) / steps * 1e6

    peer, fresh = each(theirs), each(ours)
    report("a reading, new model each step", fresh, "filterpy", peer, unit="µs")
    report("a reading, one model", each(lambda: ours(True)), "filterpy", peer, unit="µs")
    report("a reading, by joint", each(through_the_joint), "filterpy", peer, unit="µs")
    report(
        "a reading, new model, with evidence",
        fresh,
        "filterpy",
        each(lambda: theirs(True)),
        unit="µs",
    )
    early = seconds(lambda: ours(count=steps // 10)) / (steps // 10) * 1e6
    memory = [peak_bytes(lambda n=n: ours(count=n)) / 1024 for n in (steps // 10, steps)]
    print(
        f"{steps // 10:,} then {steps:,} steps: {early:.0f} then {fresh:.0f} µs a step, "
        f"{memory[0]:.0f} then {memory[1]:.0f} KiB at most"
    )


def main():
    rng = np.random.default_rng(0)
    regression(rng, rows=200_000, width=10)
    regression(rng, rows=50_000, width=300)
    regression(rng)
    sequential(rng)
