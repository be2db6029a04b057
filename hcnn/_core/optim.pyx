"""The weights, their gradients and the optimiser's moments: flat arrays with one layout."""

import numpy as np

from libc.math cimport pow, sqrt

from hcnn._core.cpu cimport scalar_kernels, vector_kernels
from hcnn._core.kernels.table cimport Kernels, OptimizerState, StepSizes
from hcnn._core.threads cimport make_team, run_tasks


cdef enum:
    PIECE = 16384
    WORK_PER_WEIGHT = 24

cdef enum Role:
    PLAIN
    DECAYED
    STATISTIC  # A running mean or variance. Its "gradient" is the batch's value.

ROLES = {"plain": PLAIN, "decayed": DECAYED, "statistic": STATISTIC}


cdef struct UpdateJob:
    OptimizerState new
    OptimizerState old
    const float* gradients
    const Py_ssize_t* pieces
    unsigned char* finite
    StepSizes sizes
    bint adam
    float statistic_rate


cdef class Parameters:
    """An update writes a spare copy of the state, which replaces the current one only if it is finite."""

    def __init__(self, segments, Py_ssize_t aligned_at):
        """`segments` are (start, stop, role) in order. Weight number `aligned_at` starts a cache line."""
        self.pieces = np.array(
            [
                (first, min(first + PIECE, stop), ROLES[role])
                for start, stop, role in segments
                for first in range(start, stop, PIECE)
            ],
            np.intp,
        )
        self.finite = np.zeros(self.pieces.shape[0], np.uint8)
        self.count, self.aligned_at = self.pieces[self.pieces.shape[0] - 1, 1], aligned_at
        self.current = Buffer(self.count, aligned_at)

    @property
    def weights(self):
        """A view that is good until the next update. To change it, use `assign`."""
        return self.current.array

    @property
    def gradients(self):
        return self.gradient_buffer.array

    @property
    def moments(self):
        """Views of the two moments, or None before `allocate_training_state`."""
        return None if self.gradient_buffer is None else (self.current_first.array, self.current_second.array)

    def assign(self, weights):
        self.version += 1
        self.current.array[:] = weights

    def training_bytes(self):
        """What `allocate_training_state` would add."""
        return 6 * 4 * self.count if self.gradient_buffer is None else 0

    def allocate_training_state(self):
        if self.gradient_buffer is None:
            (
                self.current_first, self.current_second, self.spare, self.spare_first, self.spare_second,
                self.gradient_buffer,
            ) = [Buffer(self.count, self.aligned_at) for _ in range(6)]

    def clear_moments(self):
        self.steps = 0
        if self.gradient_buffer is not None:
            for moments in self.current_first, self.current_second, self.spare_first, self.spare_second:
                moments.array.fill(0)

    def update(
        self, bint adam, double rate, double decay, double beta1, double beta2, double eps,
        bint statistics, int threads,
    ):
        """Applies the gradients, and returns whether it could. For SGD, `beta1` is the momentum."""
        cdef double step = self.steps + 1.0, work = WORK_PER_WEIGHT * <double>self.count
        if not self.spread:  # Moving the weights out of one core's cache and back eats most of the gain.
            work /= 12
        cdef UpdateJob job = UpdateJob(
            new=OptimizerState(self.spare.data, self.spare_first.data, self.spare_second.data),
            old=OptimizerState(self.current.data, self.current_first.data, self.current_second.data),
            gradients=self.gradient_buffer.data,
            pieces=&self.pieces[0, 0],
            finite=&self.finite[0],
            sizes=StepSizes(
                rate=rate, decay=decay, beta1=beta1, beta2=beta2, gain1=1 - beta1, gain2=1 - beta2,
                unbias1=1 / (1 - pow(beta1, step)), unbias2=1 / sqrt(1 - pow(beta2, step)), eps=eps,
            ),
            adam=adam,
            statistic_rate=0.1 if statistics else 0,
        )
        cdef Py_ssize_t piece
        with nogil:
            run_tasks(update_piece, &job, self.pieces.shape[0], make_team(threads, work), work)
        for piece in range(self.pieces.shape[0]):
            if not self.finite[piece]:
                return False

        self.current, self.spare = self.spare, self.current
        self.current_first, self.spare_first = self.spare_first, self.current_first
        self.current_second, self.spare_second = self.spare_second, self.current_second
        self.steps += 1
        self.version += 1
        return True


cdef void update_piece(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const UpdateJob* job = <const UpdateJob*>context
    cdef const Py_ssize_t* piece = job.pieces + 3 * index
    cdef Py_ssize_t start = piece[0], stop = piece[1], tail = stop - (stop - start) % vector_kernels().lanes, i
    if piece[2] == STATISTIC:
        for i in range(start, stop):
            job.new.weights[i] = job.old.weights[i] + job.statistic_rate * (job.gradients[i] - job.old.weights[i])
        job.finite[index] = scalar_kernels().all_finite(job.new.weights + start, stop - start)
    else:
        job.finite[index] = (
            update_range(vector_kernels(), job, start, tail, piece[2] == DECAYED)
            and update_range(scalar_kernels(), job, tail, stop, piece[2] == DECAYED)
        )


cdef bint update_range(
    const Kernels* kernels, const UpdateJob* job, Py_ssize_t start, Py_ssize_t stop, bint decayed
) noexcept nogil:
    cdef StepSizes sizes = job.sizes
    if not decayed:
        sizes.decay = 0
    return (kernels.adam if job.adam else kernels.sgd)(
        from_weight(job.new, start), from_weight(job.old, start), job.gradients + start, sizes, stop - start
    )


cdef inline OptimizerState from_weight(OptimizerState state, Py_ssize_t start) noexcept nogil:
    return OptimizerState(state.weights + start, state.first_moments + start, state.second_moments + start)
