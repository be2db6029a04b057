"""Used from Cython only: see stack.pxd."""
