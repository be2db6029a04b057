"""Finds the instruction sets that this machine has, and holds the kernels of the one in use."""

from importlib import import_module
from importlib.util import find_spec

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef extern from "cpu.h":
    bint has_avx512()
    bint has_avx2()
    bint has_neon()


cdef const Kernels* load(str isa) except NULL:
    # Only now: even a module's start-up code is compiled with its instruction set's flags.
    table = import_module(f"hcnn._core.kernels.{isa}").TABLE
    return <const Kernels*>PyCapsule_GetPointer(table, b"hcnn.kernels")


cdef const Kernels* scalar = load("scalar")
cdef const Kernels* selected = scalar
cdef str selected_name = "scalar"


cdef const Kernels* vector_kernels() noexcept nogil:
    return selected


cdef const Kernels* scalar_kernels() noexcept nogil:
    return scalar


cdef const Kernels* kernels_for(Py_ssize_t n) noexcept nogil:
    """The fastest kernels whose vectors divide rows of n values."""
    return selected if n % selected.lanes == 0 else scalar


def available_isas():
    """Fastest first."""
    supported = {"avx512": has_avx512(), "avx2": has_avx2(), "neon": has_neon(), "portable": True}
    return tuple(isa for isa, usable in supported.items() if usable and find_spec(f"hcnn._core.kernels.{isa}"))


def select_isa(str isa):
    """Layers made from now on use this instruction set, which must be available."""
    global selected, selected_name
    selected, selected_name = load(isa), isa


def selected_isa():
    return selected_name


def lanes():
    return selected.lanes
