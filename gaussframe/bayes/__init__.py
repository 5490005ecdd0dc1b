"""The terms of Bayes' rule: noise, likelihoods and posteriors."""
