# The whole of an instruction set's module, after its header.

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport sqrtf
from libc.stdint cimport uint32_t

from hcnn._core.kernels.table cimport (
    Convolution, Kernels, Matrix, Normalisation, OptimizerState, Plane, Product, Rows, Spectra, SpectralKernels,
    StepSizes,
)

include "vector.pxi"
include "tiles.pxi"
include "matrix.pxi"
include "direct.pxi"
include "hadamard.pxi"
include "spectral.pxi"
include "isotropic.pxi"
include "activation.pxi"
include "norm.pxi"
include "pool.pxi"
include "image.pxi"
include "optim.pxi"

cdef Kernels kernels = Kernels(
    lanes=LANES,
    combine=combine,
    add_dots=add_dots,
    fold=fold,
    convolve=convolve,
    add_tap_products=add_tap_products,
    gather_isotropic=gather_isotropic,
    hadamard=hadamard,
    hadamard_gradient=hadamard_gradient,
    spectral=SpectralKernels(mixer_size, build_mixer, mix, correlate),
    isotropic=SpectralKernels(isotropic_mixer_size, build_isotropic_mixer, mix_isotropic, correlate_isotropic),
    gate=gate,
    tanh=tanh_forward,
    tanh_backward=tanh_backward,
    tanh_pade=tanh_pade,
    tanh_pade_backward=tanh_pade_backward,
    dropout=dropout,
    total=total,
    total_squares=total_squares,
    normalise=normalise,
    normalise_backward=normalise_backward,
    max_pool=max_pool,
    max_pool_backward=max_pool_backward,
    average_pool=average_pool,
    average_pool_backward=average_pool_backward,
    blend_rows=blend_rows,
    sample_line=sample_line,
    sample_plane=sample_plane,
    squared_edges=squared_edges,
    scaled_roots=scaled_roots,
    adam=adam,
    sgd=sgd,
    all_finite=all_finite,
)

TABLE = PyCapsule_New(&kernels, b"hcnn.kernels", NULL)
