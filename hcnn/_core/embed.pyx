"""Lays images out on a cube's vertices. `hcnn.spatial` plans the layout and checks every size."""

from libc.math cimport floorf, sqrtf
from libc.string cimport memcpy

from hcnn._core.images cimport blend, fill, run_images, spaced
from hcnn._core.threads cimport Team, make_team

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
    cdef float[:, ::1] scratch = np.empty((team.size, spaced(2 * layout.width_in + 2 + 2 * side)), np.float32)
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
        run_images(embed_image, &job, count, team, work)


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
            edge_strength(out, out + plane, layout.plane_side, job.pad, scratch)
    fill(out + layout.pattern_length, layout.N - layout.pattern_length, job.pad)


cdef void copy_with_crop(const Layout* layout, const float* image, float* out) noexcept nogil:
    cdef Py_ssize_t row, width = layout.width_in, pixels = layout.height_in * width
    cdef const float* crop = image + layout.crop_row0 * width + layout.crop_col0
    memcpy(out, image, pixels * sizeof(float))
    for row in range(layout.crop_h):
        memcpy(out + pixels + row * layout.crop_w, crop + row * width, layout.crop_w * sizeof(float))


cdef void resize(const Job* job, const float* image, float* out, float* scratch) noexcept nogil:
    """Blends two source rows into a line, which has padding at both ends, and then samples the line."""
    cdef Py_ssize_t row, column, above, width = job.layout.width_in, side = job.layout.plane_side
    cdef float* line = scratch + 1
    cdef float* padding = line + width + 1
    cdef const float* upper
    cdef const float* lower
    cdef float* pairs = padding + width
    cdef float share
    cdef Taps columns = job.columns
    scratch[0] = job.pad
    fill(line + width, width + 1, job.pad)
    for row in range(side):
        above, share = job.rows.before[row], job.rows.share[row]
        upper = image + above * width if above >= 0 else padding
        lower = image + (above + 1) * width if above + 1 < job.layout.height_in else padding
        for column in range(width):
            line[column] = blend(upper[column], lower[column], share)
        for column in range(side):
            memcpy(pairs + 2 * column, line + columns.before[column], 2 * sizeof(float))
        for column in range(side):
            out[row * side + column] = blend(pairs[2 * column], pairs[2 * column + 1], columns.share[column])


cdef void edge_strength(
    const float* plane, float* edges, Py_ssize_t side, float pad, float* peaks
) noexcept nogil:
    cdef Py_ssize_t row, column, index, last_row = (side - 1) * side
    cdef float gain, peak = 0
    # Squares first. One long loop is quickest; the last column, which it gets wrong, is done again.
    for index in range(last_row):
        edges[index] = square(plane[index + 1] - plane[index]) + square(plane[index + side] - plane[index])
    for row in range(1, side):
        index = row * side - 1
        edges[index] = square(plane[index + side] - plane[index])
    for index in range(last_row, side * side - 1):
        edges[index] = square(plane[index + 1] - plane[index])
    edges[side * side - 1] = 0

    # A peak for each column, because compilers do not vectorise a single running maximum.
    fill(peaks, side, 0)
    for row in range(side):
        for column in range(side):
            peaks[column] = max(peaks[column], edges[row * side + column])
    for column in range(side):
        peak = max(peak, peaks[column])

    peak = sqrtf(peak)
    if peak < FAINTEST_EDGE:
        fill(edges, side * side, pad)
        return
    gain = <float>2 / peak
    for index in range(side * side):
        edges[index] = sqrtf(edges[index]) * gain - <float>1


cdef inline float square(float value) noexcept nogil:
    return value * value
