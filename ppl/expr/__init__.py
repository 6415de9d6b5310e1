"""Immutable expressions over the rows of a plate, and the algebra on them."""
