"""How many threads a job gets, and the one parallel loop that every part of the core runs in."""

from cython.parallel cimport prange, threadid
from libc.limits cimport INT_MAX
from libc.stdint cimport uint64_t


cdef extern from "float_mode.h" nogil:
    uint64_t flush_subnormals()
    void restore_float_mode(uint64_t mode)


cdef extern from "openmp.h" nogil:
    int HCNN_OPENMP
    int omp_get_max_threads()
    int omp_get_num_procs()
    double omp_get_wtime()
    void hcnn_stop_workers()


OPENMP_VERSION = HCNN_OPENMP

# After a parallel loop was slower than its tasks in a row, stay serial for this many times the loss.
cdef double BACK_OFF = 12
cdef double LONGEST_BACK_OFF_SECONDS = 0.5

cdef double grain = 600e3  # The least work that pays for another thread: about 25 microseconds.
cdef int cpu_quota = INT_MAX
cdef bint single_threaded = HCNN_OPENMP == 0
cdef double serial_until = 0


cdef double clock_seconds() noexcept nogil:
    return omp_get_wtime()


cdef int affordable(int size, double work) noexcept nogil:
    """How many threads of a team the work would pay for."""
    return size if work >= size * grain else max(1, <int>(work / grain))


cdef Team make_team(int requested, double work) noexcept nogil:
    """One thread or all of them: GNU OpenMP ends and restarts threads whenever a team's size changes."""
    cdef Team team = Team(size=1, automatic=requested == 0)
    if single_threaded or affordable(2, work) == 1:
        return team
    # Read on every call: that is how threadpoolctl's limit and a new CPU affinity arrive.
    team.size = requested or min(omp_get_max_threads(), omp_get_num_procs(), cpu_quota)
    return team


cdef void run_tasks(Task task, void* context, Py_ssize_t count, Team team, double work) noexcept nogil:
    cdef Py_ssize_t index
    if team.size > 1 and count > 1 and affordable(2, work) > 1:
        if not team.automatic or omp_get_wtime() >= serial_until:
            run_in_parallel(task, context, count, team)
            return
    mode = flush_subnormals()
    for index in range(count):
        task(context, index, 0)
    restore_float_mode(mode)


# A function of its own, because clang calls the runtime on entry, and in a forked child that can hang.
cdef void run_in_parallel(Task task, void* context, Py_ssize_t count, Team team) noexcept nogil:
    global serial_until
    cdef Py_ssize_t index
    cdef double start = omp_get_wtime(), busy = 0, lost
    for index in prange(count, schedule="dynamic", num_threads=team.size):
        busy += run_timed(task, context, index, threadid())

    lost = omp_get_wtime() - start - busy
    if lost > 0 and team.automatic:
        serial_until = omp_get_wtime() + min(BACK_OFF * lost, LONGEST_BACK_OFF_SECONDS)


cdef double run_timed(Task task, void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef double start = omp_get_wtime()
    cdef uint64_t mode = flush_subnormals()
    task(context, index, thread)
    restore_float_mode(mode)
    return omp_get_wtime() - start


def team_size(int requested):
    """The threads that a large job would get now."""
    return make_team(requested, 1e30).size


def set_cpu_quota(int cpus):
    global cpu_quota
    cpu_quota = cpus


def set_grain(double work):
    """Sets the least work for a thread and returns the old value, so that tests can thread small jobs."""
    global grain
    previous, grain = grain, work
    return previous


def forbid_threads():
    global single_threaded
    single_threaded = True


def stop_workers():
    """Ends the calling thread's idle OpenMP workers, which a forked child would wait for in vain."""
    if not single_threaded:
        hcnn_stop_workers()
