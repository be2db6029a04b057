"""The chart of the `speed` suite."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bench.report import Row
from bench.workloads import BATCH_CALLS


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="tight")
    for ax, call in zip(figure.subplots(1, 2, sharex=True, sharey=True), BATCH_CALLS, strict=True):
        chosen = [row for row in rows if row["call"] == call]
        places = np.arange(len(chosen))
        bars = {"hcnn": [row["x peer"].median for row in chosen]}
        if "x PyTorch" in chosen[0]:
            bars["plain PyTorch"] = [row["x peer"].median / row["x PyTorch"].median for row in chosen]
        for offset, colour, (label, speeds) in zip(
            (-0.2, 0.2), ("#1f6fb2", "#b0b0b0"), bars.items(), strict=False
        ):
            ax.bar_label(
                ax.barh(places + offset, speeds, 0.4, label=label, color=colour),
                fmt="%.1f",
                padding=2,
                size=8,
            )
        ax.set_yticks(places, [row["workload"] for row in chosen])
        ax.set(
            title=call,
            xlabel="times the speed of hypercube-cnn, one thread each",
            ylim=(len(chosen) - 0.4, -0.6),
        )
        ax.spines[["top", "right"]].set_visible(False)
        ax.margins(x=0.1)
    ax.legend(loc="lower right", frameon=False)
    figure.savefig(path, dpi=110)
