"""The record of a run of `fit`."""

from collections.abc import Iterator, Mapping
from typing import Any

from hcnn._extras import needing


class History(Mapping[str, list[float]]):
    """A list for each figure, with a value for each epoch: `history["loss"][-1]` is the last loss.

    The figures are "loss", "learning_rate", "seconds" and "samples_per_second". Validation adds
    "val_loss", and either "val_accuracy" (in percent) or "val_mse" and "val_r2". `best_epoch` counts from
    0, and is None unless the run kept its best weights.
    """

    def __init__(self, figures: Mapping[str, list[float]] | None = None) -> None:
        self._figures = {name: list(values) for name, values in (figures or {}).items()}
        self.best_epoch: int | None = None

    def __getitem__(self, name: str) -> list[float]:
        return self._figures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __repr__(self) -> str:
        last = "".join(f", {name}={values[-1]:.4g}" for name, values in self.items() if "second" not in name)
        return f"History(epochs={self.epochs}{last})"

    @property
    def epochs(self) -> int:
        """How many epochs have ended."""
        return len(self.get("loss", ()))

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with a row for each epoch."""
        with needing("plot"):
            import pandas
        return pandas.DataFrame(self._figures).rename_axis("epoch")

    def plot(self) -> Any:
        """Draws the losses, and beside them the validation accuracy. Returns the Matplotlib figure."""
        with needing("plot"):
            from matplotlib import pyplot, ticker
        panels: dict[str, tuple[str, ...]] = {"loss": ("loss", "val_loss")}
        if "val_accuracy" in self:
            panels["accuracy (%)"] = ("val_accuracy",)
        figure, axes = pyplot.subplots(
            1, len(panels), figsize=(5 * len(panels), 3.5), squeeze=False, layout="tight"
        )
        for ax, (label, names) in zip(axes[0], panels.items(), strict=True):
            for name in filter(self.__contains__, names):
                ax.plot(
                    self[name],
                    label="training" if name == "loss" else "validation",
                    color=f"C{name != 'loss':d}",
                    marker="o" if self.epochs == 1 else "",  # A line of one point is invisible.
                )
            if self.best_epoch is not None:
                ax.axvline(self.best_epoch, color="grey", linestyle=":", label="best epoch")
            logarithmic = label == "loss" and max(self["loss"]) > 10 * min(self["loss"])
            ax.set(xlabel="epoch", ylabel=label, yscale="log" if logarithmic else "linear")
            ax.xaxis.set_major_locator(
                ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5], min_n_ticks=1)
            )
            ax.legend()
        return figure

    def _append(self, figures: Mapping[str, float]) -> None:
        for name, value in figures.items():
            self._figures.setdefault(name, []).append(value)
