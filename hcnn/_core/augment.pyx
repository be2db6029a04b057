"""Random warps and noise for images. `hcnn.spatial` checks the settings and every size.

Each image draws from a stream of its own, which depends only on the seed and its place in the batch.
"""

from libc.math cimport M_PI, ceil, cos, exp, fabsf, floor, sin
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from hcnn._core.cpu cimport vector_kernels
from hcnn._core.hashing cimport next_bits
from hcnn._core.images cimport fill, spaced
from hcnn._core.kernels.table cimport Plane
from hcnn._core.threads cimport Team, make_team, run_tasks

import functools
import statistics

import numpy as np

cdef enum:
    FRAME = 3  # A framed image has one border pixel before each axis and two after it.
    QUANTILE_BITS = 14
    QUANTILES = 1 << QUANTILE_BITS


cdef struct Settings:
    double rot_deg_max, scale_min, scale_max, shift_max, shear_x_max, shear_y_max
    double elastic_alpha, elastic_sigma
    float noise_sigma, value_min, value_max, border_value

cdef struct Job:
    Settings settings
    Py_ssize_t height, width
    uint64_t first_stream
    const float* quantiles
    const float* bell  # The blur's 2 * radius + 1 weights.
    Py_ssize_t radius
    const float* images
    float* out
    float* scratch
    Py_ssize_t scratch_size


@functools.cache
def normal_quantiles():
    """Equally likely values of a standard normal variable, out to 4 deviations: a draw is one look-up."""
    quantile = statistics.NormalDist().inv_cdf
    return np.array([quantile((index + 0.5) / QUANTILES) for index in range(QUANTILES)], np.float32)


def augment(
    const float[:, :, ::1] images,
    float[:, :, ::1] out,
    Settings settings,
    uint64_t seed,
    uint64_t first,
    int num_threads,
):
    """Fills `out`. `first` is the place of `images[0]` in the whole batch, and `settings` is a dict."""
    cdef Py_ssize_t count = images.shape[0], height = images.shape[1], width = images.shape[2]
    cdef Py_ssize_t offset, radius = 0
    if settings.elastic_alpha > 0:
        radius = <Py_ssize_t>ceil(3 * settings.elastic_sigma)
    cdef double work = <double>count * height * width * (80 + 30 * radius)
    cdef Team team = make_team(num_threads, work)
    cdef const float[::1] quantiles = normal_quantiles()
    cdef float[::1] bell = np.ones(2 * radius + 1, np.float32)
    for offset in range(1, radius + 1):
        bell[radius - offset] = bell[radius + offset] = exp(-0.5 * (offset / settings.elastic_sigma) ** 2)
    # Two planes of coordinates, then a framed image. The blur borrows the latter, and a line more.
    cdef Py_ssize_t scratch_size = spaced(3 * (height + FRAME) * (width + FRAME) + 2 * radius)
    cdef float[:, ::1] scratch = np.empty((team.size, scratch_size), np.float32)
    cdef Job job
    job.height = height
    job.width = width
    job.first_stream = next_bits(&seed) + first
    job.quantiles = &quantiles[0]
    job.bell = &bell[0]
    job.radius = radius
    job.images = &images[0, 0, 0]
    job.out = &out[0, 0, 0]
    job.scratch = &scratch[0, 0]
    job.scratch_size = scratch_size
    job.settings = settings
    with nogil:
        run_tasks(augment_image, &job, count, team, work)


cdef void augment_image(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t pixels = job.height * job.width
    cdef const float* image = job.images + index * pixels
    cdef float* out = job.out + index * pixels
    cdef float* xs = job.scratch + thread * job.scratch_size
    cdef float* ys = xs + pixels
    cdef float* spare = ys + pixels
    cdef uint64_t stream = job.first_stream + <uint64_t>index
    stream = next_bits(&stream)

    if is_affine(&job.settings):
        affine_sources(job, &stream, xs, ys)
        warp(job, image, xs, ys, out, spare)
    else:
        memcpy(out, image, pixels * sizeof(float))
    if job.settings.elastic_alpha > 0:
        elastic_sources(job, &stream, xs, ys, spare)
        warp(job, out, xs, ys, out, spare)
    if job.settings.noise_sigma > 0:
        draw_normals(job, &stream, xs)
        add_noise(job, xs, out)


cdef bint is_affine(const Settings* limits) noexcept nogil:
    return (
        limits.rot_deg_max != 0 or limits.scale_min != 1 or limits.scale_max != 1
        or limits.shift_max != 0 or limits.shear_x_max != 0 or limits.shear_y_max != 0
    )


cdef void affine_sources(const Job* job, uint64_t* stream, float* xs, float* ys) noexcept nogil:
    """Draws a transform, and writes where each pixel of the result comes from."""
    cdef const Settings* limits = &job.settings
    cdef double scale = uniform(stream, limits.scale_min, limits.scale_max)
    cdef double shear_x = uniform(stream, -limits.shear_x_max, limits.shear_x_max)
    cdef double shear_y = uniform(stream, -limits.shear_y_max, limits.shear_y_max)
    cdef double angle = uniform(stream, -limits.rot_deg_max, limits.rot_deg_max) * M_PI / 180
    cdef double shift_x = floor(uniform(stream, -limits.shift_max, limits.shift_max + 1))
    cdef double shift_y = floor(uniform(stream, -limits.shift_max, limits.shift_max + 1))

    # The inverse of rotation @ [[1, shear_x], [shear_y, 1]] * scale.
    cdef double gain = 1 / (scale * (1 - shear_x * shear_y)), cosine = cos(angle), sine = sin(angle)
    cdef float xx = gain * (cosine + shear_x * sine), xy = gain * (sine - shear_x * cosine)
    cdef float yx = -gain * (sine + shear_y * cosine), yy = gain * (cosine - shear_y * sine)

    cdef int row, column, width = <int>job.width
    cdef float centre_x = (job.width - 1) * 0.5, centre_y = (job.height - 1) * 0.5
    cdef float x, y, moved_x = centre_x + shift_x, moved_y = centre_y + shift_y
    for row in range(<int>job.height):
        y = <float>row - moved_y
        for column in range(width):
            x = <float>column - moved_x
            xs[column] = xx * x + (xy * y + centre_x)
            ys[column] = yx * x + (yy * y + centre_y)
        xs += width
        ys += width


cdef void elastic_sources(
    const Job* job, uint64_t* stream, float* xs, float* ys, float* spare
) noexcept nogil:
    """Draws a smooth displacement, and writes where each pixel of the result comes from."""
    cdef Py_ssize_t index, pixels = job.height * job.width
    cdef int row, column, width = <int>job.width
    cdef float gain, peak = 0
    draw_normals(job, stream, spare)
    blur(job, spare, xs, spare + pixels)
    draw_normals(job, stream, spare)
    blur(job, spare, ys, spare + pixels)
    for index in range(pixels):
        peak = max(peak, max(fabsf(xs[index]), fabsf(ys[index])))
    gain = job.settings.elastic_alpha / peak if peak > 0 else 0
    for row in range(<int>job.height):
        for column in range(width):
            xs[column] = <float>column + gain * xs[column]
            ys[column] = <float>row + gain * ys[column]
        xs += width
        ys += width


cdef void blur(const Job* job, const float* field, float* out, float* line) noexcept nogil:
    """A Gaussian blur, up to a constant factor, that repeats the field's edges."""
    cdef Py_ssize_t row, tap, source, width = job.width, radius = job.radius
    cdef float* middle = line + radius
    fill(out, job.height * width, 0)
    for row in range(job.height):
        fill(middle, width, 0)
        for tap in range(2 * radius + 1):
            source = min(max(row + tap - radius, 0), job.height - 1)
            add_scaled(middle, field + source * width, job.bell[tap], width)
        fill(line, radius, middle[0])
        fill(middle + width, radius, middle[width - 1])
        for tap in range(2 * radius + 1):
            add_scaled(out + row * width, line + tap, job.bell[tap], width)


cdef inline void add_scaled(float* total, const float* values, float weight, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count):
        total[index] += weight * values[index]


cdef void warp(
    const Job* job, const float* image, const float* xs, const float* ys, float* out, float* framed
) noexcept nogil:
    """Samples the image bilinearly at `xs` and `ys`. `out` may be the image."""
    cdef Py_ssize_t row, width = job.width
    cdef Plane plane = Plane(framed, stride=width + FRAME, origin=1, first=0, last_x=width + 1, last_y=job.height + 1)
    fill(framed, (job.height + FRAME) * plane.stride, job.settings.border_value)
    for row in range(job.height):
        memcpy(framed + (row + 1) * plane.stride + 1, image + row * width, width * sizeof(float))
    vector_kernels().sample_plane(out, plane, xs, ys, job.height * width)


cdef void add_noise(const Job* job, const float* noise, float* out) noexcept nogil:
    cdef Py_ssize_t index
    cdef float sigma = job.settings.noise_sigma, low = job.settings.value_min, high = job.settings.value_max
    for index in range(job.height * job.width):
        out[index] = max(low, min(high, out[index] + sigma * noise[index]))


cdef inline double uniform(uint64_t* stream, double start, double end) noexcept nogil:
    """A draw that never reaches either limit, unless they are equal."""
    return start + (end - start) * (((next_bits(stream) >> 24) + 0.5) / 2.0 ** 40)


cdef void draw_normals(const Job* job, uint64_t* stream, float* out) noexcept nogil:
    """One for each pixel, four from each draw, so `out` needs room for three more."""
    cdef Py_ssize_t group, part
    cdef uint64_t bits, local = stream[0]
    for group in range((job.height * job.width + 3) // 4):
        bits = next_bits(&local)
        for part in range(4):
            out[4 * group + part] = job.quantiles[(bits >> (QUANTILE_BITS * part)) % QUANTILES]
    stream[0] = local
