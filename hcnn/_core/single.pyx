"""One layer on its caller's arrays, for autograd frameworks. Calls share nothing, so any thread may make them."""

from hcnn._core.arrays cimport Buffer, add_to, ceil_div, clear, row, shifted, skewed
from hcnn._core.kernels.table cimport Rows
from hcnn._core.layer cimport Group, Job, Layer, Needs
from hcnn._core.threads cimport flush_subnormals, restore_float_mode, run_tasks
from hcnn._core.workspace cimport Crew, group_size, make_crew


cdef enum:
    SLOTS_PER_THREAD = 8


cdef class LayerCall:
    """Arrays have a row for each sample, and at least one row."""

    cdef Layer layer
    cdef Py_ssize_t group, first_group
    cdef Crew crew
    cdef Needs needs
    cdef Job whole
    cdef Buffer tables, desks, local, partial_gradients
    cdef const float[:, ::1] x
    cdef const float[::1] weights

    def __init__(self, Layer layer, const float[::1] weights, const float[:, ::1] x, int threads):
        self.layer, self.x, self.weights = layer, x, weights
        self.group = min(group_size([layer]), x.shape[0])
        self.crew = make_crew(threads, x.shape[0], group_size([layer]), layer.work)
        self.needs = layer.needs(self.group)
        self.tables = Buffer(self.needs.tables)
        self.desks = Buffer(self.crew.across.size * self.desk_size())
        self.local = Buffer(self.crew.whole.size * skewed(self.needs.local))
        self.whole.x, self.whole.weights, self.whole.tables = rows_of(x), &weights[0], self.tables.data

    cdef Py_ssize_t desk_size(self) noexcept nogil:
        return skewed(self.needs.kept) + skewed(self.needs.shared)

    cdef Job job(self, Py_ssize_t slot, int thread) noexcept nogil:
        cdef Py_ssize_t first = (self.first_group + slot) * self.group, rows = self.x.shape[0]
        cdef Job job = self.whole
        job.group = Group(
            samples=min(self.group, rows - first), first_sample=first, batch_size=rows, training=False, noise=0,
            team=self.crew.inside, local=shifted(Rows(self.local.data, skewed(self.needs.local)), thread, 0),
        )
        job.x, job.y = shifted(job.x, first, 0), shifted(job.y, first, 0)
        job.kept = self.desks.data + thread * self.desk_size()
        job.shared = job.kept + skewed(self.needs.kept)
        return job

    def forward(self, float[:, ::1] y):
        cdef Py_ssize_t rows = self.x.shape[0]
        self.whole.y, self.first_group = rows_of(y), 0
        with nogil:
            mode = flush_subnormals()
            self.layer.prepare(self.whole.weights, self.tables.data, False)
            run_tasks(forward_group, <void*>self, ceil_div(rows, self.group), self.crew.across, rows * self.layer.work)
            restore_float_mode(mode)

    def backward(self, const float[:, ::1] y, const float[:, ::1] dy, float[:, ::1] dx, float[::1] gradients):
        """Writes the gradients of the weights, and of the input unless `dx` is None."""
        cdef Py_ssize_t groups = ceil_div(self.x.shape[0], self.group), count = self.layer.weight_count
        cdef Py_ssize_t slots = min(groups, SLOTS_PER_THREAD * self.crew.across.size), wave, slot
        self.whole.y, self.whole.dy, self.whole.dx = rows_of(y), rows_of(dy), Rows(NULL, 0)
        if dx is not None:
            self.whole.dx = rows_of(dx)
        self.first_group, self.partial_gradients = 0, Buffer(slots * skewed(count))
        with nogil:
            mode = flush_subnormals()
            self.layer.prepare(self.whole.weights, self.tables.data, True)
            clear(&gradients[0], count)
            while self.first_group < groups:
                wave = min(slots, groups - self.first_group)
                run_tasks(backward_group, <void*>self, wave, self.crew.across, 2 * wave * self.group * self.layer.work)
                for slot in range(wave):
                    add_to(&gradients[0], self.slot_gradients(slot), count)
                self.first_group += wave
            restore_float_mode(mode)

    cdef float* slot_gradients(self, Py_ssize_t slot) noexcept nogil:
        return row(Rows(self.partial_gradients.data, skewed(self.layer.weight_count)), slot)


cdef Rows rows_of(const float[:, ::1] array) noexcept:
    return Rows(<float*>&array[0, 0], array.shape[1])


cdef void forward_group(void* call, Py_ssize_t slot, int thread) noexcept nogil:
    cdef Job job = (<LayerCall>call).job(slot, thread)
    (<LayerCall>call).layer.forward(&job)


cdef void backward_group(void* call, Py_ssize_t slot, int thread) noexcept nogil:
    cdef Job job = (<LayerCall>call).job(slot, thread)
    job.dy, job.gradients = shifted(job.dy, job.group.first_sample, 0), (<LayerCall>call).slot_gradients(slot)
    if job.dx.data != NULL:
        job.dx = shifted(job.dx, job.group.first_sample, 0)
    # Transforming x again costs less than carrying a whole batch's spectra through main memory.
    (<LayerCall>call).layer.restore(&job)
    (<LayerCall>call).layer.backward(&job)
