"""A compiler for the BUGS language."""
