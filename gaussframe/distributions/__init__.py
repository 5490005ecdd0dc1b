"""Distributions of named variables, and what they do with tables."""
