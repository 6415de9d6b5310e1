"""Distributions and functions, written in the model language."""
