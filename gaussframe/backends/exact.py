"""Linear models with a Gaussian prior and known Gaussian noise, solved in closed form."""

from collections.abc import Iterator

import gaussframe as gf


class ExactBackend:
    """The posterior is Gaussian, and the evidence has no error. No model is evaluated."""

    name = "exact"

    def refuses(self, problem: "gf.Problem") -> str | None:
        form = problem.linear
        if form is None:
            return "it needs linear models with Gaussian noise, uncensored, and a Gaussian prior"
        if form.noise_prior is not None:
            names = ", ".join(map(repr, form.noise_prior.names))
            return f"it needs known noise and a Gaussian prior, but {names} must be integrated over"
        return None

    def bid(self, problem: "gf.Problem") -> tuple[float, str]:
        return 100, "the posterior is Gaussian"

    def run(self, problem: "gf.Problem", settings: "gf.Settings") -> "Iterator[gf.Exact]":
        assert problem.linear is not None
        gaussian, log_evidence = problem.linear.solve()
        yield gf.Exact(gaussian, log_evidence=log_evidence, log_evidence_error=0.0)


@gf.hookimpl
def gaussframe_backends() -> list[ExactBackend]:
    return [ExactBackend()]
