"""The costly operations on tensors: a fast form for float32 on the CPU, and a plain one for the rest."""

import contextlib
import math
import weakref
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hcnn._arrays import Floats
from hcnn._core.single import LayerCall
from hcnn._core.strategy import make_conv
from hcnn._errors import InputError
from hcnn._kinds import SMALLEST_DIM

LINE_BYTES = 64
HUGE_PAGE_VALUES = 1 << 20  # NumPy asks for huge pages from 4 MiB.
FACTOR_BITS = 5  # The Hadamard matrix is applied as Kronecker factors of at most this many bits.
LARGEST_SPARE_VALUES = 1 << 24

_spare_blocks: deque[Floats] = deque(maxlen=6)


def convolve(x: Tensor, kernel: Tensor, bias: Tensor | None, slope: float) -> Tensor:
    """The conv of `(batch, c_in, N)`, then a rectifier with this slope at and below zero."""
    if not _suit_fast_path(x, kernel, bias):
        return spectral_conv(x, kernel, bias, slope)
    y: Tensor = KernelConv.apply(x.contiguous(), kernel, bias, slope)  # type: ignore[no-untyped-call]
    return y


def linear(x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    if _suit_fast_path(x, matrix, bias) and x.requires_grad and x.numel() >= HUGE_PAGE_VALUES:
        y: Tensor = LargeLinear.apply(x, matrix, bias)  # type: ignore[no-untyped-call]
        return y
    return functional.linear(x, matrix, bias)


def rectify(z: Tensor, slope: float) -> Tensor:
    return z if slope == 1 else functional.leaky_relu(z, slope) if slope else z.relu()


def spectral_conv(x: Tensor, kernel: Tensor, bias: Tensor | None, slope: float) -> Tensor:
    """One small matrix product for each frequency. Any device and dtype, and derivatives of any order."""
    dim = _checked_dim(x, kernel, bias)
    signs = (1 - 2 * _bits(dim, x.device)).to(kernel.dtype)
    if kernel.shape[2] == 2:
        signs = signs.sum(1, keepdim=True)
    mixers = torch.einsum("sk,oik->soi", functional.pad(signs, (0, 1), value=1), kernel)
    z = _hadamard(mixers @ _hadamard(x.permute(2, 1, 0), dim), dim).permute(2, 1, 0).contiguous()
    return rectify(z if bias is None else z + bias[:, None], slope)


class KernelConv(torch.autograd.Function):
    @staticmethod
    def forward(x: Tensor, kernel: Tensor, bias: Tensor | None, slope: float) -> Tensor:
        call, y = _layer_call(x, kernel, bias, slope), _allocate(len(x), len(kernel), x.shape[2])
        call.forward(_rows(y))
        return y

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        x, kernel, bias, ctx.slope = inputs
        # Only a rectifier needs the output. Without one, the caller may change it in place.
        ctx.save_for_backward(x, kernel, bias, None if ctx.slope == 1 else output)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, kernel, bias, y = ctx.saved_tensors
        if torch.is_grad_enabled():  # The gradients will be differentiated in turn.
            dz = dy if y is None else torch.where(y > 0, dy, ctx.slope * dy)
            dx, d_kernel = torch.func.vjp(lambda x, w: spectral_conv(x, w, None, 1), x, kernel)[1](dz)
            return dx, d_kernel, None if bias is None else dz.sum((0, 2)), None

        call, dy_rows = _layer_call(x, kernel, bias, ctx.slope), _rows(dy)
        if dy.shape != (len(x), len(kernel), x.shape[2]):
            raise InputError("a conv's input or weights changed shape between forward and backward")
        dx = _allocate(*x.shape) if ctx.needs_input_grad[0] else None
        gradients = np.empty(kernel.numel() + (0 if bias is None else len(bias)), np.float32)
        call.backward(
            dy_rows if y is None else _rows(y), dy_rows, None if dx is None else _rows(dx), gradients
        )
        d_kernel, d_bias = map(torch.from_numpy, np.split(gradients, [kernel.numel()]))
        return dx, d_kernel.view(kernel.shape), None if bias is None else d_bias, None

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *inputs: Any) -> tuple[Tensor, int]:
        return torch.vmap(spectral_conv, in_dims)(*inputs), 0


class LargeLinear(torch.autograd.Function):
    """PyTorch's own products, with the input's gradient in memory from `_allocate`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, x, matrix.T)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:2])

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        (x, matrix), dy = ctx.saved_tensors, dy.float()  # Under autocast, the output is narrower.
        dx = torch.mm(dy, matrix, out=None if torch.is_grad_enabled() else _allocate(*x.shape))
        return dx, dy.T @ x if ctx.needs_input_grad[1] else None, dy.sum(0)


def _suit_fast_path(*tensors: Tensor | None) -> bool:
    # A tracer cannot see into the kernels, and would record their output as a constant.
    if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return False
    # Subclasses, such as sharded or fake tensors, may have no memory to read.
    return all(
        type(tensor) in (Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype is torch.float32
        and tensor.numel() > 0
        for tensor in tensors
        if tensor is not None
    )


def _checked_dim(x: Tensor, kernel: Tensor, bias: Tensor | None) -> int:
    """The kernels check no shape, and a module's weights can be replaced by anything."""
    dim = int(x.shape[-1]).bit_length() - 1
    if (
        dim < SMALLEST_DIM
        or x.shape[2:] != (1 << dim,)
        or kernel.shape[1:] not in ((x.shape[1], dim + 1), (x.shape[1], 2))
        or (bias is not None and bias.shape != kernel.shape[:1])
    ):
        weights = " and ".join(str(tuple(array.shape)) for array in (kernel, bias) if array is not None)
        raise InputError(f"conv weights of shape {weights} do not fit an input of shape {tuple(x.shape)}")
    return dim


def _layer_call(x: Tensor, kernel: Tensor, bias: Tensor | None, slope: float) -> LayerCall:
    dim, (c_out, c_in, taps) = _checked_dim(x, kernel, bias), kernel.shape
    layer = make_conv(c_in, c_out, dim, bias is not None, slope, isotropic=taps == 2)
    weights = [array.numpy(force=True).ravel() for array in (kernel, bias) if array is not None]
    return LayerCall(layer, np.concatenate(weights), _rows(x), torch.get_num_threads())


def _rows(tensor: Tensor) -> Floats:
    """A row for each sample. It is the tensor's own memory if that is contiguous."""
    return np.ascontiguousarray(tensor.numpy(force=True)).reshape(len(tensor), -1)


def _allocate(*shape: int) -> Tensor:
    """Faulting in fresh pages costs as much as a conv, so large blocks are used again.

    They come from NumPy, which asks for huge pages where PyTorch does not.
    """
    size = math.prod(shape)
    memory = _take_block(size + LINE_BYTES // 4)
    start = -memory.ctypes.data % LINE_BYTES // 4
    values = memory[start : start + size].reshape(shape)
    if HUGE_PAGE_VALUES <= size <= LARGEST_SPARE_VALUES:
        weakref.finalize(values, _spare_blocks.append, memory)  # The tensor's storage holds `values`.
    return torch.from_numpy(values)


def _take_block(size: int) -> Floats:
    with contextlib.suppress(IndexError):  # Another thread took the last one.
        for _ in range(len(_spare_blocks)):
            if (block := _spare_blocks.popleft()).size == size:
                return block
            _spare_blocks.append(block)
    return np.empty(size, np.float32)


def _bits(dim: int, device: torch.device) -> Tensor:
    """Row `v` holds the bits of `v`, lowest first."""
    return (torch.arange(1 << dim, device=device)[:, None] >> torch.arange(dim, device=device)) & 1


def _hadamard(x: Tensor, dim: int) -> Tensor:
    """Along the first axis. It is orthonormal, so it is its own inverse and half floats stay in range."""
    shape = x.shape
    for done in range(0, dim, FACTOR_BITS):
        width = min(FACTOR_BITS, dim - done)
        bits = _bits(width, x.device)
        factor = (1 - 2 * ((bits[:, None] & bits).sum(2) & 1)).to(x.dtype) * 2 ** (-width / 2)
        x = factor @ x.reshape(1 << done, 1 << width, (1 << (dim - done - width)) * shape[1] * shape[2])
    return x.reshape(shape)
