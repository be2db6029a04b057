"""Results as Markdown tables and as JSON."""

import math
from typing import Any

from bench.timing import Figure

Row = dict[str, Any]
Tables = dict[str, list[Row]]


def markdown(rows: list[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([_cell(row.get(name, "")) for name in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def jsonable(tables: Tables) -> Tables:
    return {
        title: [
            {name: value._asdict() if isinstance(value, Figure) else value for name, value in row.items()}
            for row in rows
        ]
        for title, rows in tables.items()
    }


def _cell(value: Any) -> str:
    if isinstance(value, Figure):
        return format(value, _digits(value.median))
    return format(value, _digits(value)) if isinstance(value, float) else str(value)


def _digits(value: float) -> str:
    """About three significant digits, without an exponent."""
    return f",.{min(2, max(0, 2 - math.floor(math.log10(abs(value) or 1))))}f"
