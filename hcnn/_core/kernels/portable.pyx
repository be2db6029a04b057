cdef extern from "portable.h":
    pass

include "table.pxi"
