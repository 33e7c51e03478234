"""A sweep's results, one row for each point."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from tabulate import tabulate

from spec_drafter.evaluation.sweeps.grid import Point

Row = dict[str, Any]


def results(points: Sequence[Point]) -> list[Row]:
    """All rows have the same columns. A failed point has its cause in the last."""
    rows = [point.varied | _figures(point) for point in points]
    columns = dict.fromkeys(name for row in rows for name in row if name != "failure")
    names = [*columns, *(["failure"] if any("failure" in row for row in rows) else [])]
    return [{name: row.get(name) for name in names} for row in rows]


def _figures(point: Point) -> Row:
    if not point.is_complete:
        return {"failure": point.failure()}
    summary = point.run.summary()
    baseline = summary.get("baseline")
    return {
        **{name: score["score"] for name, score in summary["scores"].items()},
        "accepted_tokens": summary["accepted_tokens"]["pooled"],
        "acceptance_rate": summary["acceptance_rate"]["pooled"],
        "iterations": summary["avg_iterations"],
        "tokens_per_second": summary["tokens_per_second"],
        "p95_ms": 1000 * summary["latency_seconds"]["p95"],
        **(
            {name: baseline[name] for name in ("speed_up", "differing_sentences")}
            if baseline
            else {}
        ),
    }


def as_text(rows: Sequence[Row]) -> str:
    return tabulate(rows, headers="keys", floatfmt=".2f")


def as_csv(rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    table = [list(rows[0]), *(row.values() for row in rows)]
    csv.writer(text).writerows(map(_never_a_formula, line) for line in table)
    return text.getvalue().encode(errors="backslashreplace")


def _never_a_formula(cell: Any) -> Any:
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell
