"""Accounts of an architecture: weight counts for programs, and a table for people."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hcnn._architecture import Architecture
from hcnn._kinds import Conv, Pool, Shape


@dataclass
class ArchParamSummary:
    """The weight counts and final shape of a list of layers. `total` is the network's `weight_count`."""

    total: int = 0
    readout: int = 0
    flatten_features: int = 0
    final_dim: int = 0
    final_N: int = 0
    last_channels: int = 0
    num_conv: int = 0
    num_pool: int = 0
    conv_params: list[int] = field(default_factory=list)


def count_weights(architecture: Architecture) -> ArchParamSummary:
    counts, last = architecture.complete().layer_weight_counts, architecture.shapes[-1]
    return ArchParamSummary(
        total=architecture.weight_count,
        readout=counts["readout"],
        flatten_features=architecture.features,
        final_dim=last.dim,
        final_N=1 << last.dim,
        last_channels=last.channels,
        num_conv=architecture.count(Conv),
        num_pool=architecture.count(Pool),
        conv_params=[count for name, count in counts.items() if name.startswith(Conv.name)],
    )


class Table(str):
    """Text that a prompt or a notebook shows without quotes and escapes."""

    __repr__ = str.__str__

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # No pickle may name a private class.


def table(architecture: Architecture) -> str:
    counts = architecture.layer_weight_counts
    rows: list[Sequence[str]] = [
        ("layer", "settings", "output", "weights", "strategy"),
        ("input", "", _shape(architecture.shapes[0]), "", ""),
    ]
    for index, (name, layer) in enumerate(zip(architecture.layer_names, architecture.layers, strict=True)):
        before, after = architecture.shapes[index : index + 2]
        rows.append(
            (
                name,
                layer.describe(),
                _shape(after),
                f"{counts[name]:,}",
                layer.core_layers(before)[0].strategy,
            )
        )
    rows.append(
        ("readout", architecture.readout, str(architecture.num_outputs), f"{counts['readout']:,}", "")
    )
    rows.append(("total", "", "", f"{architecture.weight_count:,}", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map("{:{}{}}".format, row, "<<>><", widths)).rstrip() for row in rows)
    return Table("\n".join(lines))


def _shape(shape: Shape) -> str:
    return f"{shape.channels} x {1 << shape.dim}"
