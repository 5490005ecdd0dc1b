"""The highest point of a likelihood or a posterior."""


def maximize_likelihood(terms, start):
    raise NotImplementedError


def maximize_posterior(prior, terms, start, rng):
    raise NotImplementedError
