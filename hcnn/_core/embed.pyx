"""Lays images out on a cube's vertices. `hcnn.spatial` plans the layout and checks every size."""

from libc.math cimport floorf, sqrtf
from libc.string cimport memcpy

from hcnn._core.cpu cimport vector_kernels
from hcnn._core.images cimport fill, spaced
from hcnn._core.kernels.table cimport Kernels
from hcnn._core.threads cimport Team, make_team, run_tasks

import numpy as np

cdef float FAINTEST_EDGE = 1e-8


cdef struct Layout:
    Py_ssize_t height_in, width_in, N, pattern_length
    Py_ssize_t plane_side  # 0 where the image is copied as it is.
    Py_ssize_t crop_h, crop_w, crop_row0, crop_col0

# Where the pixels of a resized plane come from, along one axis.
cdef struct Taps:
    int* before  # The source pixel at or before each one: -1 is the padding.
    float* share  # The weight of the source pixel after that.

cdef struct Job:
    Layout layout
    float pad
    Taps rows, columns
    const float* images
    float* out
    float* scratch
    Py_ssize_t scratch_size


def embed(const float[:, :, ::1] images, float[:, ::1] out, Layout layout, float pad, int num_threads):
    """Writes a row of `out` for each image. `layout` is a dict with the fields of a plan."""
    cdef Py_ssize_t count = images.shape[0], side = layout.plane_side
    cdef double work = <double>count * (4 * layout.N + side * (20 * side + 8 * layout.width_in))
    cdef Team team = make_team(num_threads, work)
    cdef int[:, ::1] before = np.empty((2, side), np.intc)
    cdef float[:, ::1] share = np.empty((2, side), np.float32)
    cdef float[:, ::1] scratch = np.empty((team.size, spaced((side + 1) * (layout.width_in + 2))), np.float32)
    cdef Job job
    job.pad = pad
    job.rows = Taps(&before[0, 0], &share[0, 0])
    job.columns = Taps(&before[1, 0], &share[1, 0])
    job.images = &images[0, 0, 0]
    job.out = &out[0, 0]
    job.scratch = &scratch[0, 0]
    job.scratch_size = scratch.shape[1]
    job.layout = layout
    with nogil:
        place_taps(job.rows, layout.height_in, side)
        place_taps(job.columns, layout.width_in, side)
        run_tasks(embed_image, &job, count, team, work)


cdef void place_taps(Taps taps, Py_ssize_t length, Py_ssize_t side) noexcept nogil:
    cdef Py_ssize_t index
    cdef float position, step, half = 0.5
    for index in range(side):
        step = <float>length / <float>side
        position = (<float>index + half) * step - half
        taps.before[index] = min(<int>floorf(position), <int>length - 1)
        taps.share[index] = position - <float>taps.before[index]


cdef void embed_image(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Layout* layout = &job.layout
    cdef Py_ssize_t plane = layout.plane_side * layout.plane_side
    cdef const float* image = job.images + index * layout.height_in * layout.width_in
    cdef float* out = job.out + index * layout.N
    cdef float* scratch = job.scratch + thread * job.scratch_size
    if plane == 0:
        copy_with_crop(layout, image, out)
    else:
        resize(job, image, out, scratch)
        if layout.pattern_length > plane:
            edge_strength(out, out + plane, layout.plane_side, job.pad)
    fill(out + layout.pattern_length, layout.N - layout.pattern_length, job.pad)


cdef void copy_with_crop(const Layout* layout, const float* image, float* out) noexcept nogil:
    cdef Py_ssize_t row, width = layout.width_in, pixels = layout.height_in * width
    cdef const float* crop = image + layout.crop_row0 * width + layout.crop_col0
    memcpy(out, image, pixels * sizeof(float))
    for row in range(layout.crop_h):
        memcpy(out + pixels + row * layout.crop_w, crop + row * width, layout.crop_w * sizeof(float))


cdef void resize(const Job* job, const float* image, float* out, float* scratch) noexcept nogil:
    """Blends pairs of source rows into lines, which have padding at both ends, and then samples the lines."""
    cdef Py_ssize_t row, above, width = job.layout.width_in, side = job.layout.plane_side
    cdef const Kernels* kernels = vector_kernels()
    cdef float* padding = scratch + side * (width + 2)
    cdef float* line
    cdef const float* upper
    cdef const float* lower
    fill(padding, width, job.pad)
    for row in range(side):
        above, line = job.rows.before[row], scratch + row * (width + 2)
        upper = image + above * width if above >= 0 else padding
        lower = image + (above + 1) * width if above + 1 < job.layout.height_in else padding
        kernels.blend_rows(line + 1, upper, lower, job.rows.share[row], width)
        line[0] = line[width + 1] = job.pad
    # A loop of its own, because loads that straddle a recent store have to wait for it.
    for row in range(side):
        line = scratch + row * (width + 2)
        kernels.sample_line(out + row * side, line + 1, job.columns.before, job.columns.share, side)


cdef void edge_strength(const float* plane, float* edges, Py_ssize_t side, float pad) noexcept nogil:
    cdef float peak = sqrtf(vector_kernels().squared_edges(edges, plane, side))
    if peak < FAINTEST_EDGE:
        fill(edges, side * side, pad)
    else:
        vector_kernels().scaled_roots(edges, side * side, <float>2 / peak)
