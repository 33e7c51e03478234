"""A sweep as one HTML page that needs no other file."""

import base64
import shlex
from collections.abc import Sequence
from itertools import islice
from typing import Any

from jinja2 import Environment, PackageLoader

from spec_drafter.evaluation.sweeps.grid import Point
from spec_drafter.evaluation.sweeps.tables import Row

_SAMPLES = 4  # sentences for each point
_TITLES = {
    "block_size": "Accepted tokens and speed by block size",
    "quality": "Quality against speed",
    "slots": "Acceptance by slot",
}
_SPACE_MARKS = str.maketrans("\u2581\u0120", "  ")  # sentencepiece's and GPT-2's


def report(points: Sequence[Point], rows: Sequence[Row], plots: dict[str, bytes]) -> bytes:
    complete = [point for point in points if point.is_complete]
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True)
    page = environment.get_template("report.html").render(
        title=points[0].sweep_folder.name,
        rows=rows,
        plots={_TITLES[name]: base64.b64encode(svg).decode() for name, svg in plots.items()},
        manifest=complete[0].run.manifest() if complete else None,
        signatures=complete[0].run.summary()["scores"] if complete else {},
        runs=[
            {
                "label": point.label or "The run",
                "command": shlex.join(["spec-drafter", "evaluate", *point.arguments]),
                "sentences": [
                    *map(_iterations, islice(filter(_is_plain, point.run.sentences()), _SAMPLES))
                ],
            }
            for point in complete
        ],
    )
    return page.encode(errors="backslashreplace")


def _is_plain(row: dict[str, Any]) -> bool:
    return bool(row["tokens"]) and not row["taken_back"]


def _iterations(row: dict[str, Any]) -> list[tuple[str, str]]:
    """Each iteration's accepted text, and the verifier's own."""
    symbols: list[str] = row["symbols"]
    if any(symbol != symbol.translate(_SPACE_MARKS) for symbol in symbols):
        pieces = iter(symbol.translate(_SPACE_MARKS) for symbol in symbols)
    else:
        pieces = iter(f"{symbol} ".removesuffix("@@ ") for symbol in symbols)
    parts = []
    for accepted, forced, emitted in zip(
        row["accepted"], row["forced"], row["emitted"], strict=True
    ):
        added = list(islice(pieces, emitted))
        parts.append(("".join(added[: accepted + forced]), "".join(added[accepted + forced :])))
    return parts
