"""The base classes of the layers. layer.pxd describes the interface."""

from hcnn._core.arrays cimport clear, row
from hcnn._core.cpu cimport kernels_for
from hcnn._core.threads cimport run_tasks


cdef struct PhaseCall:
    void* layer
    Phase phase
    const Job* job


cdef void call_phase(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef PhaseCall* call = <PhaseCall*>context
    call.phase(<Layer>call.layer, call.job, index, row(call.job.group.local, thread))


cdef class Layer:
    def __init__(self, c_in, n_in, c_out, n_out, weight_count, work):
        self.c_in, self.n_in, self.c_out, self.n_out = c_in, n_in, c_out, n_out
        self.weight_count, self.work = weight_count, work
        self.kernels = kernels_for(n_in)

    @property
    def strategy(self):
        """How the layer computes, where there is a choice."""
        return ""

    cdef Needs needs(self, Py_ssize_t samples) noexcept nogil:
        return Needs(tables=0, kept=0, shared=0, local=0)

    cdef void prepare(self, const float* weights, float* tables, bint backward) noexcept nogil:
        """Fills the tables for one direction, after the weights have changed."""

    cdef void forward(self, const Job* job) noexcept nogil:
        """Writes y from x."""

    cdef void restore(self, const Job* job) noexcept nogil:
        """Writes `kept` from x, for a caller that did not keep it."""

    cdef void backward(self, const Job* job) noexcept nogil:
        """Writes dx and the gradients. It may use up `kept`, and changes none of x, y and dy."""

    cdef void run(self, Phase phase, const Job* job, Py_ssize_t tasks, double sample_work) noexcept nogil:
        cdef PhaseCall call = PhaseCall(layer=<void*>self, phase=phase, job=job)
        run_tasks(call_phase, &call, tasks, job.group.team, sample_work * job.group.samples)


cdef class ChannelLayer(Layer):
    """Treats each channel by itself. One thread takes a channel through the samples, in order."""

    def __init__(self, channels, n_in, n_out, work_per_value, weight_count=0):
        Layer.__init__(self, channels, n_in, channels, n_out, weight_count, work_per_value * channels * n_in)

    cdef void forward(self, const Job* job) noexcept nogil:
        self.run(<Phase>forward_samples, job, self.c_in, self.work)

    cdef void backward(self, const Job* job) noexcept nogil:
        # Layers with weights follow a conv, which wants dx. So without dx there is nothing to do.
        if job.dx.data != NULL:
            clear(job.gradients, self.weight_count)
            self.run(<Phase>backward_samples, job, self.c_in, self.work)

    cdef void forward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        """Writes channel.y."""

    cdef void backward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        """Writes channel.dx, and adds to the gradients of this channel's weights."""


cdef class KernelPair(ChannelLayer):
    """Has no weights, and gives each channel to the two row kernels that a subclass chooses."""

    cdef void forward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        self.function(channel.y, channel.x, self.n_in)

    cdef void backward_channel(self, const Job* job, const Channel* channel) noexcept nogil:
        self.gradient(channel.dx, channel.dy, channel.x, channel.y, self.n_in)


cdef inline void take_channel(ChannelLayer layer, const Job* job, Py_ssize_t number, bint backward) noexcept nogil:
    cdef Channel channel
    cdef Py_ssize_t sample
    for sample in range(job.group.samples):
        channel.number, channel.sample = number, sample
        channel.x = row(job.x, sample) + number * layer.n_in
        channel.y = row(job.y, sample) + number * layer.n_out
        if backward:
            channel.dy = row(job.dy, sample) + number * layer.n_out
            channel.dx = row(job.dx, sample) + number * layer.n_in
            layer.backward_channel(job, &channel)
        else:
            layer.forward_channel(job, &channel)


cdef void forward_samples(ChannelLayer layer, const Job* job, Py_ssize_t number, float* local) noexcept nogil:
    take_channel(layer, job, number, False)


cdef void backward_samples(ChannelLayer layer, const Job* job, Py_ssize_t number, float* local) noexcept nogil:
    take_channel(layer, job, number, True)
