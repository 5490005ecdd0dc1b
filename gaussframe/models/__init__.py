"""What users write: linear, function, ODE and state-space models."""
