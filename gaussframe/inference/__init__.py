"""From a question to a checked answer: the problem, the backends' contract, the result."""
