"""Chooses how a conv computes, from its shape and the instruction set alone."""

from hcnn._core import cpu
from hcnn._core.conv import Conv
from hcnn._core.direct import BlockPairConv, NeighbourSumConv
from hcnn._core.spectral import SpectralConv

STRATEGIES = ("block", "tiled", "spectral")
SMALLEST_TILED_DIM = 12
LARGEST_CACHED_DIM = 13

forced: str | None = None


def make_conv(c_in: int, c_out: int, dim: int, has_bias: bool, slope: float, isotropic: bool) -> Conv:
    strategy = forced or fastest(c_in, c_out, dim, isotropic)
    if strategy == "spectral":
        return SpectralConv(c_in, c_out, dim, has_bias, slope, isotropic)
    direct = NeighbourSumConv if isotropic else BlockPairConv
    return direct(c_in, c_out, dim, has_bias, slope, tiled=strategy == "tiled")


def fastest(c_in: int, c_out: int, dim: int, isotropic: bool) -> str:
    """Compares costs in cycles for one vector of vertices, midway between prediction and training.

    The constants are least-squares fits to timings with AVX2; `python -m bench sweep` checks the choices.
    """
    vectors = (1 << dim) // cpu.lanes() or 1 << dim
    pairs, channels = c_in * c_out, c_in + c_out
    if isotropic:
        direct = 1.9 * pairs + 1.3 * c_in * (dim + 1) + 4.8 * c_out + (2 * pairs + 35 * c_in + 180) / vectors
    else:
        products = pairs * (dim + 1)
        direct = products + 0.75 * c_in * (dim + 1) + 2.5 * c_out + (products + 20 * c_in + 100) / vectors
    transform = dim * (1.55 if dim <= LARGEST_CACHED_DIM else 2.0)
    spectral = transform * channels + (1.3 if isotropic else 1.5) * pairs + 39 * channels / vectors
    if spectral < direct:
        return "spectral"
    return "tiled" if dim >= SMALLEST_TILED_DIM else "block"
