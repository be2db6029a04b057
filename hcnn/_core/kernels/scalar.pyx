cdef extern from "scalar.h":
    pass

include "table.pxi"
