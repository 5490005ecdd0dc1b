"""Conditioning, small and large, against the textbook formula, gprob and gmr."""

import numpy as np
from scipy.linalg import blas, lapack

import gaussframe as gf
from tests.benchmarks.harness import report, seconds


def random_moments(size, rng):
    loadings = rng.standard_normal((size, 2 * size)) / np.sqrt(2 * size)
    return rng.standard_normal(size), loadings @ loadings.T


def small(rng, size=5, counts=(1, 2, 3, 4), calls=2000):
    mean, cov = random_moments(size, rng)
    names = [*(f"x{i}" for i in range(1, size)), "e"]
    g = gf.Gaussian(dict(zip(names, mean, strict=True)), cov)
    for count in counts:
        values = rng.standard_normal((calls, count))
        readings = [dict(zip(names, row, strict=False)) for row in values.tolist()]
        seen, rest = np.arange(count), np.arange(count, size)

        def ours(readings=readings):
            for reading in readings:
                h = g | reading
                answer = h.mean["e"], h.std["e"]
            return answer

        def textbook(values=values, seen=seen, rest=rest):
            for row in values:
                cross = cov[np.ix_(seen, rest)]
                gain = np.linalg.solve(cov[np.ix_(seen, seen)], cross).T
                new_mean = mean[rest] + gain @ (row - mean[seen])
                new_cov = cov[np.ix_(rest, rest)] - gain @ cross
                answer = new_mean[-1], np.sqrt(new_cov[-1, -1])
            return answer

        np.testing.assert_allclose(ours(), textbook())
        each = [seconds(job, 9) / calls * 1e6 for job in (ours, textbook)]
        report(f"{size} variables, given {count}", each[0], "NumPy", each[1], target=2, unit="µs")


def large(rng, size=2000):
    import gmr
    import gprob

    mean, cov = random_moments(size, rng)
    names = [f"x{i}" for i in range(size)]
    seen = np.sort(rng.permutation(size)[: size // 2])
    rest = np.setdiff1d(np.arange(size), seen)
    values = rng.standard_normal(len(seen))
    reading = {names[i]: value for i, value in zip(seen, values, strict=True)}

    def build():
        return gf.Gaussian(dict(zip(names, mean, strict=True)), cov)

    fresh = [build() for _ in range(6)]
    theirs, mvn = gprob.normal(mean, cov), gmr.MVN(mean=mean, covariance=cov)
    blocks = [
        np.asfortranarray(cov[np.ix_(*pair)]) for pair in [(seen, seen), (seen, rest), (rest, rest)]
    ]

    def floor():
        half = blas.dtrsm(1.0, lapack.dpotrf(blocks[0], lower=1)[0], blocks[1], lower=1)
        return blas.dsyrk(-1.0, half, beta=1.0, c=blocks[2], trans=1)

    peers = {
        "gprob": lambda: (theirs[rest] | (theirs[seen] - values)).cov(),
        "gmr": lambda: mvn.condition(seen, values).covariance,
    }
    answer = (fresh.pop() | reading).cov
    ours, job = seconds(lambda: (fresh.pop() | reading).cov), f"{size} variables, given half"
    for peer, run in peers.items():
        np.testing.assert_allclose(answer, run(), atol=1e-9)
        report(job, ours, peer, seconds(run, 3), target=2)
    np.testing.assert_allclose(np.triu(answer), np.triu(floor()), atol=1e-9)
    report(job, ours, "potrf+trsm+syrk alone", seconds(floor))

    def gprob_from_arrays():
        x = gprob.normal(mean, cov)
        return (x[rest] | (x[seen] - values)).cov()

    whole = seconds(lambda: (build() | reading).cov, 3)
    report("the same, built and checked first", whole, "gprob", seconds(gprob_from_arrays, 3))


def main():
    rng = np.random.default_rng(0)
    small(rng)
    small(rng, size=50, counts=(1, 25))
    large(rng, size=500)
    large(rng)
