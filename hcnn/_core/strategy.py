"""Chooses how a conv computes, from its shape and the instruction set alone."""

from hcnn._core import cpu
from hcnn._core.conv import Conv
from hcnn._core.direct import BlockPairConv, DirectConv, IsotropicConv, TiledConv
from hcnn._core.spectral import SpectralConv

STRATEGIES: dict[str, type[DirectConv] | type[SpectralConv]] = {
    "block": BlockPairConv,
    "tiled": TiledConv,
    "spectral": SpectralConv,
}
SMALLEST_TILED_DIM = 12

forced: str | None = None


def make_conv(c_in: int, c_out: int, dim: int, has_bias: bool, slope: float, isotropic: bool) -> Conv:
    kind = IsotropicConv if isotropic else STRATEGIES[forced or fastest(c_in, c_out, dim)]
    return kind(c_in, c_out, dim, has_bias, slope)


def fastest(c_in: int, c_out: int, dim: int) -> str:
    direct = c_in * c_out * (dim + 1)
    spectral = (c_in + c_out) * dim * 1.2 + 1.5 * c_in * c_out
    if spectral < direct and cpu.lanes():
        return "spectral"
    return "tiled" if dim >= SMALLEST_TILED_DIM else "block"
