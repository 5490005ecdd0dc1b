"""Distributions known through their density at the nodes of a grid."""
