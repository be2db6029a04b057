"""What the embedder's and the augmenter's kernels share."""

from hcnn._core.threads cimport Task, Team, flush_subnormals, restore_float_mode, run_tasks


cdef inline void fill(float* values, Py_ssize_t count, float value) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        values[index] = value


cdef inline Py_ssize_t spaced(Py_ssize_t scratch_values) noexcept nogil:
    """A thread's scratch size, with a gap that keeps the next thread off its cache lines."""
    return scratch_values + 32


cdef inline void run_images(Task task, void* job, Py_ssize_t count, Team team, double work) noexcept nogil:
    # Workers flush subnormals, so the calling thread must too, or the thread count would show.
    mode = flush_subnormals()
    run_tasks(task, job, count, team, work)
    restore_float_mode(mode)
