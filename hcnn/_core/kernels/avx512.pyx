cdef extern from "avx512.h":
    pass

include "table.pxi"
