# Runs with subnormal floats flushed to zero. Does piece `index` of a job.
# `thread` is below the team's size, and selects scratch memory only.
ctypedef void (*Task)(void* context, Py_ssize_t index, int thread) noexcept nogil

cdef struct Team:
    int size
    bint automatic  # An automatic team shrinks to one thread while the machine is too busy for it.

cdef double clock_seconds() noexcept nogil

# `work` is a rough count of the job's float operations, an fma being one.
cdef int affordable(int size, double work) noexcept nogil
cdef Team make_team(int requested, double work) noexcept nogil
cdef void run_tasks(Task task, void* context, Py_ssize_t count, Team team, double work) noexcept nogil
