"""What the ``emcee`` and ``smc`` backends share: guided Markov chains, and their evidence."""
