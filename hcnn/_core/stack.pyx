"""Takes one group of samples through a sequence of layers. Names no layer kind."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

from hcnn._core.arrays cimport skewed, whole_lines
from hcnn._core.hashing cimport hash_pair
from hcnn._core.layer cimport Layer, Needs
from hcnn._core.threads cimport clock_seconds


cdef class Stack:
    """Memory holds the shared scratch, two buffers that layers take turns to write, and then what is kept.

    Prediction passes the outputs through the two buffers. Training keeps the outputs, and passes
    the gradients through them.
    """

    def __cinit__(self, layers, Py_ssize_t samples, bint training):
        self.layers, self.depth = tuple(layers), len(layers)
        self.stages = <Stage*>PyMem_Calloc(self.depth, sizeof(Stage))
        if self.stages == NULL:
            raise MemoryError
        cdef Layer layer
        cdef Needs needs
        cdef Stage* stage
        cdef Py_ssize_t index, shared = 0, turn = 0
        for index, layer in enumerate(self.layers):
            needs, stage = layer.needs(samples), &self.stages[index]
            stage.layer, stage.weights, stage.tables = <void*>layer, self.weight_count, self.table_size
            stage.stride = skewed(layer.c_out * layer.n_out) if index < self.depth - 1 else 0
            self.weight_count += layer.weight_count
            self.table_size += whole_lines(needs.tables)
            self.local_size = max(self.local_size, whole_lines(needs.local))
            self.work += layer.work
            shared = max(shared, whole_lines(needs.shared))
            turn = max(turn, samples * stage.stride)

        cdef Py_ssize_t free = shared + min(2, self.depth - 1) * turn
        for index, layer in enumerate(self.layers):
            stage = &self.stages[index]
            stage.y = stage.dy = shared + index % 2 * turn
            stage.kept = free
            self.memory_size = max(self.memory_size, free + whole_lines(layer.needs(samples).kept))
            if training:
                stage.y = self.memory_size
                self.memory_size = free = stage.y + samples * stage.stride

    def __dealloc__(self):
        PyMem_Free(self.stages)

    cdef Job job(self, const Passage* passage, Py_ssize_t index) noexcept nogil:
        cdef Stage* stage = &self.stages[index]
        cdef Job job = Job(
            group=passage.group, x=passage.x, y=passage.y, dy=passage.dy, dx=passage.dx,
            weights=passage.weights + stage.weights, gradients=NULL, tables=passage.tables + stage.tables,
            kept=passage.memory + stage.kept, shared=passage.memory,
        )
        if passage.group.training:
            job.gradients = passage.gradients + stage.weights
            job.group.noise = hash_pair(passage.group.noise, index)
        if index < self.depth - 1:
            job.y = Rows(passage.memory + stage.y, stage.stride)
            job.dy = Rows(passage.memory + stage.dy, stage.stride)
        if index > 0:
            stage -= 1
            job.x = Rows(passage.memory + stage.y, stage.stride)
            job.dx = Rows(passage.memory + stage.dy, stage.stride)
        return job

    cdef void prepare(self, const float* weights, float* tables, bint backward) noexcept nogil:
        cdef Stage stage
        for stage in self.stages[:self.depth]:
            (<Layer>stage.layer).prepare(weights + stage.weights, tables + stage.tables, backward)

    cdef void forward(self, const Passage* passage) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(self.depth):
            visit(self, passage, index, False)

    cdef void backward(self, const Passage* passage) noexcept nogil:
        cdef Py_ssize_t index
        for index in reversed(range(self.depth)):
            visit(self, passage, index, True)


cdef inline void visit(Stack stack, const Passage* passage, Py_ssize_t index, bint backward) noexcept nogil:
    cdef Job job = stack.job(passage, index)
    if passage.seconds != NULL:
        passage.seconds[2 * index + backward] -= clock_seconds()
    if backward:
        (<Layer>stack.stages[index].layer).backward(&job)
    else:
        (<Layer>stack.stages[index].layer).forward(&job)
    if passage.seconds != NULL:
        passage.seconds[2 * index + backward] += clock_seconds()
