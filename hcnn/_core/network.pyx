"""Runs a batch through the layers and the readout: prediction, and the loss with its gradients."""

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from hcnn._core.arrays cimport Buffer, add_to, ceil_div, clear, indices_of, row, rows_of, shifted
from hcnn._core.hashing cimport hash_pair
from hcnn._core.kernels.table cimport Rows
from hcnn._core.layer cimport Group, Job
from hcnn._core.loss cimport Targets, sample_loss
from hcnn._core.optim cimport Parameters
from hcnn._core.readout cimport Readout
from hcnn._core.stack cimport Passage
from hcnn._core.threads cimport clock_seconds, run_tasks
from hcnn._core.workspace cimport Crew, Workspace, make_crew


cdef struct Batch:
    void* space
    Crew crew
    Rows x  # Its stride is its width, which may be short of the network's.
    Py_ssize_t rows
    Py_ssize_t first_group  # Of the current wave.
    const float* weights
    const float* tables
    double* seconds
    Rows out  # Where the outputs, the features or the input's gradients go, if its data is not NULL.
    bint features_only
    Targets targets
    uint64_t noise


cdef class Network:
    """Not for two threads at once. Arrays must fit the layers and have at least one row; a flat `x` is one."""

    cdef Parameters parameters
    cdef Readout readout
    cdef Workspace predicting, training
    cdef Buffer tables
    cdef Py_ssize_t[2] tables_version
    cdef object check_memory
    # For profiles on one thread: forward and backward seconds of each layer, then of the readout.
    cdef public double[:, ::1] seconds

    def __init__(self, layers, Readout readout, Parameters parameters, check_memory):
        """`check_memory` is called with a number of bytes before they are allocated."""
        self.parameters, self.readout, self.check_memory = parameters, readout, check_memory
        self.predicting, self.training = Workspace(layers, readout, False), Workspace(layers, readout, True)
        if self.training.body.weight_count + readout.weight_count != parameters.count:
            raise ValueError("the layers and the parameters disagree on the number of weights")
        check_memory(4 * (parameters.count + self.training.body.table_size + self.predicting.size(1, 1)))
        self.tables = Buffer(self.training.body.table_size)
        self.tables_version[:] = [-1, -1]
        self.seconds = None

    def reserve(self, bint training, int threads):
        """Allocates all that a batch of any size needs."""
        self.crew(self.training if training else self.predicting, 1 << 30, threads)

    def poison(self):
        """Fills the reserved memory with NaN, so that a test sees any value that is read before it is written."""
        for buffer in self.predicting.memory, self.training.memory, self.parameters.gradient_buffer, self.tables:
            buffer.array.fill(float("nan"))
        self.tables_version[:] = [-1, -1]

    cdef Crew crew(self, Workspace space, Py_ssize_t rows, int threads) except *:
        cdef Crew crew = make_crew(threads, rows, space.group, sample_work(space))
        if space.training and self.parameters.gradient_buffer is None:
            self.check_memory(self.parameters.training_bytes() + 4 * space.size(crew.across.size, crew.whole.size))
            self.parameters.allocate_training_state()
        space.reserve(crew, self.check_memory)
        return crew

    cdef Batch batch(self, Workspace space, x, out, int threads) except *:
        cdef Batch batch
        batch.x, batch.rows, batch.first_group = rows_of(x), 1 if x.ndim == 1 else len(x), 0
        batch.space, batch.crew = <void*>space, self.crew(space, batch.rows, threads)
        batch.weights, batch.tables = self.parameters.current.data, self.tables.data
        batch.seconds, batch.out, batch.noise = NULL, rows_of(out), 0
        if self.seconds is not None:
            batch.seconds = &self.seconds[0, 0]
        return batch

    cdef void prepare(self, bint backward) noexcept nogil:
        if self.tables_version[backward] != self.parameters.version:
            self.training.body.prepare(self.parameters.current.data, self.tables.data, backward)
            self.tables_version[backward] = self.parameters.version

    def predict(self, x, out, bint features_only, int threads):
        cdef Workspace space = self.predicting
        cdef Batch batch = self.batch(space, x, out, threads)
        batch.features_only = features_only
        with nogil:
            self.prepare(False)
            run_tasks(
                predict_group, &batch, ceil_div(batch.rows, space.group), batch.crew.across,
                batch.rows * sample_work(space),
            )

    def backpropagate(
        self, x, labels, values, class_weights, sample_weights, uint64_t seed, input_gradients, int threads
    ):
        """Returns the mean loss, and leaves its gradients in the parameters. Pass labels or values."""
        cdef Batch batch = self.batch(self.training, x, input_gradients, threads)
        cdef double loss
        self.parameters.spread = batch.crew.whole.size > 1
        batch.noise = hash_pair(seed, self.parameters.steps)
        batch.targets = Targets(
            labels=indices_of(labels), values=rows_of(values).data, class_weights=rows_of(class_weights).data,
            sample_weights=rows_of(sample_weights).data, outputs=self.readout.n_out, batch_size=batch.rows,
        )
        with nogil:
            self.prepare(False)
            self.prepare(True)
            loss = train_waves(&batch, self.training, self.readout, self.parameters.gradient_buffer.data)
        return loss


cdef inline double sample_work(Workspace space) noexcept nogil:
    return (space.body.work + space.head.work) * (3 if space.training else 1)


cdef double train_waves(Batch* batch, Workspace space, Readout readout, float* gradients) noexcept nogil:
    cdef Py_ssize_t slots = batch.crew.across.size * space.slots_per_thread, groups, index
    cdef double loss = 0
    cdef Job wave
    wave.x, wave.dy = space.features(0), space.output_gradients(0)
    wave.gradients = gradients + space.body.weight_count
    wave.group.team, wave.group.local = batch.crew.whole, space.local(0)
    clear(gradients, space.body.weight_count)
    while batch.first_group * space.group < batch.rows:
        wave.group.first_sample = batch.first_group * space.group
        wave.group.samples = min(slots * space.group, batch.rows - wave.group.first_sample)
        groups = ceil_div(wave.group.samples, space.group)
        run_tasks(train_group, batch, groups, batch.crew.across, wave.group.samples * sample_work(space))
        for index in range(wave.group.samples):
            loss += space.losses()[index]
        for index in range(groups):
            add_to(gradients, space.gradients(index), space.body.weight_count)
        if batch.seconds != NULL:
            batch.seconds[2 * space.body.depth + 1] -= clock_seconds()
        readout.add_gradients(&wave)
        if batch.seconds != NULL:
            batch.seconds[2 * space.body.depth + 1] += clock_seconds()
        batch.first_group += groups
    return loss


cdef void lay_out_desk(
    const Batch* batch, Workspace space, Py_ssize_t index, int thread, Passage* body, Passage* head
) noexcept nogil:
    """Sets up both passages as for prediction, and copies the group's rows in, filled up with zeros."""
    cdef Py_ssize_t first = (batch.first_group + index) * space.group, sample
    body.group = Group(
        samples=min(space.group, batch.rows - first), first_sample=first, batch_size=batch.rows,
        training=space.training, noise=batch.noise, team=batch.crew.inside, local=space.local(thread),
    )
    body.x = Rows(space.desk(thread), space.x_stride)
    body.y = Rows(row(body.x, space.group), space.feature_stride)
    body.dx = body.dy = Rows(NULL, 0)
    body.weights, body.gradients, body.tables, body.seconds = batch.weights, NULL, batch.tables, batch.seconds
    head[0] = body[0]
    head.x, head.y = body.y, Rows(row(body.y, space.group), space.output_stride)
    head.weights += space.body.weight_count
    head.memory = row(head.y, space.group)
    body.memory = head.memory + space.head.memory_size
    if batch.seconds != NULL:
        head.seconds += 2 * space.body.depth
    for sample in range(body.group.samples):
        memcpy(row(body.x, sample), row(batch.x, first + sample), batch.x.stride * sizeof(float))
        clear(row(body.x, sample) + batch.x.stride, space.x_stride - batch.x.stride)


cdef void predict_group(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Batch* batch = <const Batch*>context
    cdef Passage body, head
    lay_out_desk(batch, <Workspace>batch.space, index, thread, &body, &head)
    if batch.features_only:
        body.y = shifted(batch.out, body.group.first_sample, 0)
    (<Workspace>batch.space).body.forward(&body)
    if not batch.features_only:
        head.y = shifted(batch.out, body.group.first_sample, 0)
        (<Workspace>batch.space).head.forward(&head)


cdef void train_group(void* context, Py_ssize_t slot, int thread) noexcept nogil:
    train_in_slot(<const Batch*>context, <Workspace>(<const Batch*>context).space, slot, thread)


cdef void train_in_slot(const Batch* batch, Workspace space, Py_ssize_t slot, int thread) noexcept nogil:
    cdef Passage body, head
    cdef Py_ssize_t sample
    lay_out_desk(batch, space, slot, thread, &body, &head)
    # The features go in the slot, which frees their place on the desk for their gradients.
    body.dy = head.dx = body.y
    body.y = head.x = space.features(slot)
    head.dy = space.output_gradients(slot)
    body.gradients = head.gradients = space.gradients(slot)
    if batch.out.data != NULL:
        body.dx = shifted(batch.out, body.group.first_sample, 0)

    space.body.forward(&body)
    space.head.forward(&head)
    for sample in range(body.group.samples):
        space.losses()[slot * space.group + sample] = sample_loss(
            &batch.targets, body.group.first_sample + sample, row(head.y, sample), row(head.dy, sample)
        )
    space.head.backward(&head)
    space.body.backward(&body)
