"""The progress bar of `fit`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hcnn._history import History

VALIDATION_FIGURES = ("val_loss", "val_accuracy", "val_r2")


class Bar:
    def __init__(self, tqdm: Any, epochs: int, history: History) -> None:
        self._tqdm, self._epochs, self._history = tqdm, epochs, history

    def advance(self, rows: int, loss: float) -> None:
        if self._tqdm is not None:
            self._tqdm.set_description(f"epoch {self._history.epochs + 1}/{self._epochs}", refresh=False)
            self._show_scores(loss)
            self._tqdm.update(rows)

    def end_epoch(self) -> None:
        """Without this, a finished bar would show the validation scores of the epoch before the last."""
        if self._tqdm is not None:
            self._show_scores(self._history["loss"][-1])

    def _show_scores(self, loss: float) -> None:
        history = self._history
        scores = (f", {name}={history[name][-1]:.4g}" for name in VALIDATION_FIGURES if name in history)
        self._tqdm.set_postfix_str(f"loss={loss:.4g}{''.join(scores)}", refresh=False)


@contextmanager
def bar(show: bool | None, rows: int, epochs: int, history: History) -> Iterator[Bar]:
    if show is None:
        # sys.stderr may be None, or a logger's stand-in that can only write.
        show = "ipykernel" in sys.modules or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())
    if not show:
        yield Bar(None, epochs, history)
        return
    from tqdm.auto import tqdm  # Late, because it is slow to import and starts a thread.

    with tqdm(total=rows * epochs, initial=rows * history.epochs, unit=" samples", unit_scale=True) as shown:
        yield Bar(shown, epochs, history)
