"""A sweep's plots, as SVG."""

import io
import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spec_drafter.evaluation.sweeps.grid import Point

Summary = dict[str, Any]
Results = Sequence[tuple[Point, Summary]]

_STYLE: Any = {
    "text.parse_math": False,  # a label is the user's text
    "svg.fonttype": "none",
    "svg.hashsalt": "spec-drafter",
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 8,
}
_MOST_SLOTS = 32


def plots(points: Sequence[Point]) -> dict[str, bytes]:
    """Those for which the points have the figures."""
    results = [(point, point.run.summary()) for point in points]
    drawn = {}
    for name, draw in (("block_size", _by_block_size), ("quality", _quality), ("slots", _by_slot)):
        with rc_context(_STYLE):
            figure = Figure(figsize=(9, 3.6), layout="constrained")
            if results and draw(figure, results):
                svg = io.BytesIO()
                figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
                drawn[name] = svg.getvalue()
    return drawn


def _speed(results: Results) -> tuple[str, Callable[[Summary], float]]:
    if all("baseline" in summary for _, summary in results):
        return "Speed-up over the verifier alone", lambda summary: summary["baseline"]["speed_up"]
    return "Tokens a second", lambda summary: summary["tokens_per_second"]


def _label(point: Point, results: Results, without: str = "") -> str:
    """Only the settings in which the points differ."""
    names = [
        n for n in point.varied if n != without and len({str(p.varied[n]) for p, _ in results}) > 1
    ]
    parts = [f"{n} {point.varied[n]!s}" for n in names if point.varied[n] is not None]
    return ", ".join(parts) or "default"


def _series(results: Results) -> dict[str, list[tuple[Point, Summary]]]:
    """The points that differ in block size alone."""
    series = defaultdict(list)
    for point, summary in results:
        series[_label(point, results, without="block_size")].append((point, summary))
    return series


def _legend(figure: Figure, axes: Axes) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if len(labels) > 1:
        figure.legend(
            handles,
            [textwrap.fill(label, 40) for label in labels],
            loc="outside right upper",
            frameon=False,
        )


def _by_block_size(figure: Figure, results: Results) -> bool:
    results = [pair for pair in results if isinstance(pair[0].varied.get("block_size"), int)]
    if len({point.varied["block_size"] for point, _ in results}) < 2:
        return False
    accepted = "Accepted tokens", lambda summary: summary["accepted_tokens"]["pooled"]
    for axes, (title, value) in zip(
        figure.subplots(1, 2), (accepted, _speed(results)), strict=True
    ):
        for label, pairs in _series(results).items():
            curve = sorted((point.varied["block_size"], value(summary)) for point, summary in pairs)
            axes.plot(*zip(*curve, strict=True), marker="o", label=label)
        axes.set(xlabel="Block size", ylabel=title, ylim=(0, 1.05 * axes.get_ylim()[1]))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, figure.axes[0])
    return True


def _quality(figure: Figure, results: Results) -> bool:
    metric = next(iter(results[0][1]["scores"]), None)
    if metric is None or any(metric not in summary["scores"] for _, summary in results):
        return False
    axes, (title, speed) = figure.subplots(), _speed(results)
    for label, pairs in _series(results).items():
        scores = [summary["scores"][metric]["score"] for _, summary in pairs]
        axes.scatter([speed(summary) for _, summary in pairs], scores, label=label)
    axes.set(xlabel=title, ylabel=metric)
    _legend(figure, axes)
    return True


def _by_slot(figure: Figure, results: Results) -> bool:
    """For the longest block of each series."""
    axes = figure.subplots()
    for label, pairs in _series(results).items():
        if shares := max((s["acceptance_by_slot"] for _, s in pairs), key=len)[:_MOST_SLOTS]:
            axes.plot(range(1, len(shares) + 1), shares, marker=".", label=label)
    axes.set(xlabel="Slot", ylabel="Share of drafts accepted this far", ylim=(0, 1.02))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, axes)
    return bool(axes.lines)
