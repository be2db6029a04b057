cdef extern from "neon.h":
    pass

include "table.pxi"
