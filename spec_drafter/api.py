"""The Python interface."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from spec_drafter.decoding.assembly import verified_pipeline
from spec_drafter.decoding.pipeline import Pipeline
from spec_drafter.decoding.statistics import Statistics, summarize
from spec_drafter.options import Options, StrPath

__all__ = ["Generator", "Result", "Statistics", "load"]


@dataclass(frozen=True, kw_only=True)
class Result:
    texts: list[str]  # one for each input line, in order
    statistics: Statistics


class Generator:
    """A loaded verifier and drafter. `load` makes one."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def generate(
        self, lines: Iterable[str], *, name: str = "input", progress: bool = False
    ) -> Result:
        """Decode each line.

        Errors refer to the lines as `name`. `progress` draws a bar if stderr is a terminal.
        """
        if isinstance(lines, str):
            raise TypeError("generate() takes a list of lines, not one string")
        started = time.perf_counter()
        sources = self._pipeline.encode(list(lines), name)
        if progress:
            with tqdm(total=len(sources), unit="line", disable=None, leave=False) as bar:
                hypotheses = self._pipeline.decode(sources, bar.update)
        else:
            hypotheses = self._pipeline.decode(sources)
        texts = [self._pipeline.text(hypothesis) for hypothesis in hypotheses]
        return Result(texts=texts, statistics=summarize(hypotheses, time.perf_counter() - started))


def load(verifier: StrPath, drafter: StrPath | None = None, **options: Any) -> Generator:
    """Load a verifier and, to make it faster, a drafter.

    `options` are the flags of `spec-drafter generate`, with underscores: `block_size=8`,
    `bpe="sentencepiece"`, `device="cuda"`. A bad file or value raises `SpecDrafterError`.
    """
    return Generator(verified_pipeline(verifier, drafter or "none", Options(**options)))
