"""How a batch is cut up, and the memory for working on it. None of it grows with the batch.

A *group* is a few consecutive samples that go through the layers together. Its size depends on the
layers alone, so sums over groups have one order at any thread count. Each thread that takes groups has a
*desk* for everything that is gone once the group is done. What has to outlast a group goes in a *slot*.
A *wave* is as many groups as there are slots.
"""

from hcnn._core.arrays cimport ceil_div, skewed, whole_lines
from hcnn._core.layer cimport Layer
from hcnn._core.threads cimport affordable, make_team


cdef enum:
    WAVE_FLOATS = 1 << 19  # For each thread.
    MOST_SLOTS = 16  # For each thread.
    LARGE_GROUP_WORK = 300_000_000
    # A thread needs this many times the usual work to pay inside a group, where the work comes in many
    # short loops and each moves the data between the cores' caches.
    INSIDE_COST = 64


cdef Py_ssize_t group_size(layers, double readout_weights) except -1:
    cdef Layer layer
    cdef double values = 0, work = 0
    for layer in layers:
        values += layer.c_out * layer.n_out
        work += layer.work
    if values <= 1 << 19:
        if readout_weights >= max(1 << 20, 16 * values):  # Each group reads the whole matrix from memory.
            return 16
        return 16 if values <= 1 << 12 else 8 if values <= 1 << 14 else 4
    # Four larger samples overflow the caches, which pays only where wide layers share much arithmetic.
    return 4 if values <= 1 << 23 and work >= 45 * values else 1


cdef Crew make_crew(int requested, Py_ssize_t rows, Py_ssize_t group, double sample_work) noexcept nogil:
    cdef Team alone = Team(size=1, automatic=False), whole = make_team(requested, rows * sample_work)
    cdef Py_ssize_t groups = ceil_div(rows, group)
    if whole.size == 1:
        return Crew(across=alone, inside=alone, whole=alone)
    # Large groups have work for every thread, and a desk for each would take much memory.
    if group * sample_work > LARGE_GROUP_WORK:
        return Crew(across=alone, inside=whole, whole=whole)
    if groups < affordable(whole.size, min(rows, group) * sample_work / INSIDE_COST):
        return Crew(across=alone, inside=whole, whole=whole)
    if groups == 1:
        return Crew(across=alone, inside=alone, whole=alone)
    return Crew(across=whole, inside=alone, whole=whole)


cdef class Workspace:
    def __init__(self, layers, Layer readout, bint training):
        cdef Layer first = layers[0]
        self.training, self.group = training, group_size(layers, readout.weight_count)
        self.body, self.head = Stack(layers, self.group, training), Stack([readout], self.group, training)
        self.x_stride = whole_lines(first.c_in * first.n_in)
        self.feature_stride, self.output_stride = skewed(readout.n_in), whole_lines(readout.n_out)
        self.local_size = skewed(max(self.body.local_size, self.head.local_size))
        # The inputs, the outputs, the features or their gradients, and the two stacks' memory.
        self.desk_size = (
            self.group * (self.x_stride + self.output_stride + self.feature_stride)
            + self.body.memory_size + self.head.memory_size
        )
        if training:
            # The features, the outputs' gradients, the body's gradients and the losses.
            self.slot_size = (
                self.group * (self.feature_stride + self.output_stride + 2) + whole_lines(self.body.weight_count)
            )
            self.slots_per_thread = max(1, min(MOST_SLOTS, WAVE_FLOATS // (self.slot_size * 7 // 8)))

    cdef Py_ssize_t size(self, int desks, int threads) noexcept:
        return desks * (self.desk_size + self.slots_per_thread * self.slot_size) + threads * self.local_size

    cdef int reserve(self, Crew crew, check_memory) except -1:
        """Grows the memory when a larger crew comes than ever before."""
        cdef int desks = max(self.desks, crew.across.size), threads = max(self.threads, crew.whole.size)
        if desks > self.desks or threads > self.threads:
            self.memory, self.desks, self.threads = None, 0, 0
            check_memory(4 * self.size(desks, threads))
            self.memory, self.desks, self.threads = Buffer(self.size(desks, threads)), desks, threads
        return 0

    # The memory's regions, in order. Each starts where a last, imaginary item of the one before would.

    cdef float* desk(self, int thread) noexcept nogil:
        return self.memory.data + thread * self.desk_size

    cdef Rows local(self, int first_thread) noexcept nogil:
        return Rows(self.desk(self.desks) + first_thread * self.local_size, self.local_size)

    cdef Rows features(self, Py_ssize_t slot) noexcept nogil:
        return Rows(self.local(self.threads).data + slot * self.group * self.feature_stride, self.feature_stride)

    cdef Rows output_gradients(self, Py_ssize_t slot) noexcept nogil:
        cdef float* start = self.features(self.desks * self.slots_per_thread).data
        return Rows(start + slot * self.group * self.output_stride, self.output_stride)

    cdef float* gradients(self, Py_ssize_t slot) noexcept nogil:
        cdef float* start = self.output_gradients(self.desks * self.slots_per_thread).data
        return start + slot * whole_lines(self.body.weight_count)

    cdef double* losses(self) noexcept nogil:
        return <double*>self.gradients(self.desks * self.slots_per_thread)
