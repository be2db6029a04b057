"""Used from Cython only: see workspace.pxd."""
