"""The workloads in plain PyTorch on the CPU, in the fastest form found. It does not import hcnn.

Tensors are `(vertices, channels, batch)`. The Hadamard transform, as Kronecker factors, and the mixing
of channels at each frequency are then batched matrix products, with no transposes between them.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.workloads import LEARNING_RATE, Call, Workload

FACTOR_BITS = 4
PIECE_VALUES = 1 << 22  # A batch goes through in pieces whose activations stay below this.


def hadamard_matrix(bits: int) -> Tensor:
    matrix = torch.ones(1, 1)
    for _ in range(bits):
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    return matrix


def uniform(*shape: int) -> nn.Parameter:
    limit = math.sqrt(6 / math.prod(shape[1:]))
    return nn.Parameter(torch.empty(shape).uniform_(-limit, limit))


class Conv(nn.Module):
    def __init__(self, c_in: int, dim: int, layer: Mapping[str, Any]) -> None:
        super().__init__()
        c_out, vertices = layer["c_out"], torch.arange(1 << dim)[:, None]
        self.activation = {"relu": torch.relu_, "tanh": torch.tanh_}[layer["activation"]]
        self.kernel, self.bias = uniform(c_out, c_in, dim + 1), nn.Parameter(torch.zeros(c_out))
        self.norm = (
            nn.InstanceNorm1d(c_out, affine=True, track_running_stats=True) if layer["use_bn"] else None
        )
        flips = torch.tensor([1 << k for k in range(dim)] + [0])
        self.taps = (vertices ^ flips).flatten()
        self.signs = torch.where(vertices & flips > 0, -1.0, 1.0) / (1 << dim)
        count = -(-dim // FACTOR_BITS)
        self.factors = [hadamard_matrix((dim + index) // count) for index in range(count)]

    def hadamard(self, x: Tensor) -> Tensor:
        blocks = 1
        for factor in self.factors:
            x = torch.bmm(factor.expand(blocks, -1, -1), x.reshape(blocks, len(factor), -1))
            blocks *= len(factor)
        return x

    def finish(self, z: Tensor) -> Tensor:
        """Works in place before it takes a view, because autograd copies for a change through a view."""
        n, c_out = len(self.signs), len(self.bias)
        z += self.bias.repeat_interleave(z.numel() // (n * c_out)).view(-1, z.shape[2])
        if self.norm is not None:
            z = self.norm(z.view(n, c_out, -1).permute(2, 1, 0)).permute(2, 1, 0).contiguous()
        return self.activation(z).view(n, c_out, -1)

    def forward(self, pieces: list[Tensor]) -> list[Tensor]:
        (c_out, c_in, taps), n = self.kernel.shape, len(self.signs)
        if c_in == 1:  # Gathering one channel's taps costs less than transforming all the outputs.
            kernel = self.kernel.view(1, c_out, taps).expand(n, -1, -1)
            gathered = (x.index_select(0, self.taps).view(n, taps, -1) for x in pieces)
            return [self.finish(torch.bmm(kernel, x)) for x in gathered]
        mixers = (self.signs @ self.kernel.view(-1, taps).T).view(n, c_out, c_in)
        spectra = (self.hadamard(x).view(n, c_in, -1) for x in pieces)
        return [self.finish(self.hadamard(torch.bmm(mixers, x))) for x in spectra]


class Pool(nn.Module):
    def __init__(self, layer: Mapping[str, Any]) -> None:
        super().__init__()
        self.average = layer["pool_type"] == "avg"

    def forward(self, pieces: list[Tensor]) -> list[Tensor]:
        halves = [x.chunk(2) for x in pieces]
        return [(a + b.flip(0)) * 0.5 if self.average else torch.maximum(a, b.flip(0)) for a, b in halves]


class Baseline(nn.Module):
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.channels, self.body = workload.channels, nn.Sequential()
        channels, dim, self.widest = workload.channels, workload.dim, 0
        for layer in workload.layers:
            if layer["kind"] == "conv":
                self.body.append(Conv(channels, dim, layer))
                channels = layer["c_out"]
                self.widest = max(self.widest, channels << dim)
            else:
                self.body.append(Pool(layer))
                dim -= 1
        self.matrix = uniform(workload.outputs, 1 << dim, channels)
        self.bias = nn.Parameter(torch.zeros(workload.outputs))

    def forward(self, x: Tensor) -> Tensor:
        pieces = torch.split(x.view(len(x), self.channels, -1), max(1, PIECE_VALUES // self.widest))
        outputs = self.body([piece.permute(2, 1, 0).contiguous() for piece in pieces])
        return torch.cat([(self.matrix.flatten(1) @ z.flatten(0, 1)).T for z in outputs]) + self.bias


def calls(workload: Workload) -> dict[str, Call]:
    """The batch calls on one new baseline model, by name."""
    torch.manual_seed(0)
    return module_calls(Baseline(workload), workload)


def module_calls(module: nn.Module, workload: Workload) -> dict[str, Call]:
    """The batch calls on any module from `(batch, capacity)` to outputs. Sets PyTorch to one thread."""
    torch.set_num_threads(1)
    x, y = map(torch.from_numpy, workload.data())
    optimizer = torch.optim.Adam(module.parameters(), LEARNING_RATE, fused=True)

    def train_batch() -> float:
        optimizer.zero_grad()
        out = module.train()(x)
        if workload.regression:
            loss = functional.mse_loss(out, y) * (workload.outputs / 2)
        else:
            loss = functional.cross_entropy(out, y.long())
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.item()

    def forward_batch() -> object:
        with torch.inference_mode():
            return module.eval()(x)

    return {"train_batch": train_batch, "forward_batch": forward_batch}
