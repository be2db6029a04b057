"""Used from Cython only: see loss.pxd."""
