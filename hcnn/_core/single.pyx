"""One layer on its caller's arrays, for autograd frameworks. Calls share nothing, so any thread may make them."""

from hcnn._core.arrays cimport Buffer, add_to, ceil_div, clear, row, rows_of, shifted, skewed
from hcnn._core.kernels.table cimport Rows
from hcnn._core.layer cimport Group, Job, Layer, Needs
from hcnn._core.threads cimport run_tasks
from hcnn._core.workspace cimport Crew, group_size, make_crew


cdef enum:
    SLOTS_PER_THREAD = 8


cdef class LayerCall:
    """Arrays have a row for each sample, and at least one row."""

    cdef Layer layer
    cdef Py_ssize_t group, first_group, rows
    cdef Crew crew
    cdef Needs needs
    cdef Job whole
    cdef Buffer tables, desks, local, partial_gradients
    cdef object x, weights  # Kept alive for `whole`.

    def __init__(self, Layer layer, weights, x, int threads):
        self.layer, self.x, self.weights, self.rows = layer, x, weights, len(x)
        self.group = min(group_size([layer], 0), self.rows)
        self.crew = make_crew(threads, self.rows, self.group, layer.work)
        self.needs = layer.needs(self.group)
        self.tables = Buffer(self.needs.tables)
        self.desks = Buffer(self.crew.across.size * self.desk_size())
        self.local = Buffer(self.crew.whole.size * skewed(self.needs.local))
        self.whole.x, self.whole.weights, self.whole.tables = rows_of(x), rows_of(weights).data, self.tables.data

    cdef Py_ssize_t desk_size(self) noexcept nogil:
        return skewed(self.needs.kept) + skewed(self.needs.shared)

    cdef Job job(self, Py_ssize_t slot, int thread) noexcept nogil:
        cdef Py_ssize_t first = (self.first_group + slot) * self.group
        cdef Job job = self.whole
        job.group = Group(
            samples=min(self.group, self.rows - first), first_sample=first, batch_size=self.rows, training=False,
            noise=0, team=self.crew.inside, local=shifted(Rows(self.local.data, skewed(self.needs.local)), thread, 0),
        )
        job.x, job.y = shifted(job.x, first, 0), shifted(job.y, first, 0)
        job.kept = self.desks.data + thread * self.desk_size()
        job.shared = job.kept + skewed(self.needs.kept)
        return job

    def forward(self, y):
        cdef Py_ssize_t groups = ceil_div(self.rows, self.group)
        self.whole.y, self.first_group = rows_of(y), 0
        with nogil:
            self.layer.prepare(self.whole.weights, self.tables.data, False)
            run_tasks(forward_group, <void*>self, groups, self.crew.across, self.rows * self.layer.work)

    def backward(self, y, dy, dx, gradients):
        """Writes the gradients of the weights, and of the input unless `dx` is None."""
        cdef Py_ssize_t groups = ceil_div(self.rows, self.group), count = self.layer.weight_count
        cdef Py_ssize_t slots = min(groups, SLOTS_PER_THREAD * self.crew.across.size), wave, slot
        self.whole.y, self.whole.dy, self.whole.dx = rows_of(y), rows_of(dy), rows_of(dx)
        cdef float* totals = rows_of(gradients).data
        self.first_group, self.partial_gradients = 0, Buffer(slots * skewed(count))
        with nogil:
            self.layer.prepare(self.whole.weights, self.tables.data, True)
            clear(totals, count)
            while self.first_group < groups:
                wave = min(slots, groups - self.first_group)
                run_tasks(backward_group, <void*>self, wave, self.crew.across, 2 * wave * self.group * self.layer.work)
                for slot in range(wave):
                    add_to(totals, self.slot_gradients(slot), count)
                self.first_group += wave

    cdef float* slot_gradients(self, Py_ssize_t slot) noexcept nogil:
        return row(Rows(self.partial_gradients.data, skewed(self.layer.weight_count)), slot)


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
