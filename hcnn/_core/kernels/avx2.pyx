cdef extern from "avx2.h":
    pass

include "table.pxi"
