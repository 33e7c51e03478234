"""M2 files: tokenised source sentences, each with its annotators' edits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from spec_drafter.errors import SpecDrafterError

Tokens = tuple[str, ...]

_NOTHING = "-NONE-"
_SEPARATOR = "|||"
_SPAN = re.compile(r"A\s+(-?[0-9]{1,9})\s+(-?[0-9]{1,9})\s*")


@dataclass(frozen=True)
class Edit:
    """Replace `source[start:end]` by any one of `corrections`."""

    start: int
    end: int
    corrections: tuple[Tokens, ...]
    kind: str = ""


@dataclass(frozen=True)
class AnnotatedSentence:
    source: Tokens
    annotators: tuple[tuple[Edit, ...], ...]  # at least one, who may have no edits


def is_m2(name: str, lines: Sequence[str]) -> bool:
    """One sign is enough, so that a damaged M2 file is refused and not scored as sentences."""
    return name.lower().endswith((".m2", ".m2.gz")) or any(
        line.startswith("A ") and _SEPARATOR in line for line in lines
    )


def parse_m2(lines: Sequence[str], name: str) -> list[AnnotatedSentence]:
    blocks: list[tuple[Tokens, dict[str, list[Edit]]]] = []
    in_block = False
    for number, line in enumerate(lines, 1):
        words = line.split()
        try:
            if not words:
                in_block = False
            elif words[0] == "S":
                blocks.append((tuple(words[1:]), {}))
                in_block = True
            elif words[0] != "A":
                raise SpecDrafterError(f"expected an M2 line, 'S ...' or 'A ...': {line[:60]!r}")
            elif not in_block:
                raise SpecDrafterError("an edit with no 'S' line above it")
            else:
                source, annotators = blocks[-1]
                annotator, edits = _parse_annotation(line.strip(), len(source))
                annotators.setdefault(annotator, []).extend(edits)
        except SpecDrafterError as error:
            raise SpecDrafterError(f"{name}, line {number}: {error}") from None
    return [
        AnnotatedSentence(source, tuple(map(tuple, annotators.values())) or ((),))
        for source, annotators in blocks
    ]


def _parse_annotation(line: str, length: int) -> tuple[str, list[Edit]]:
    """The annotator, and their edit unless the line says that they found nothing to correct."""
    fields = line.split(_SEPARATOR)
    if len(fields) != 6:
        raise SpecDrafterError(f"expected 6 fields separated by '|||', found {len(fields)}")
    # The correction is cut out from both sides, as it may itself start or end with a bar.
    span, kind, rest = line.split(_SEPARATOR, 2)
    correction, _, _, annotator = (field.strip() for field in rest.rsplit(_SEPARATOR, 3))
    if not (offsets := _SPAN.fullmatch(span)):
        raise SpecDrafterError(f"expected two token offsets, found {span[:60]!r}")
    if not annotator.isdecimal():
        raise SpecDrafterError(f"expected an annotator's number, found {annotator[:60]!r}")
    start, end = map(int, offsets.groups())
    if kind == "noop" or start == end == -1:
        return annotator, []
    if not 0 <= start <= end <= length:
        raise SpecDrafterError(f"{start} to {end} is not a span of a sentence of {length} tokens")
    corrections = tuple(
        () if text.strip() == _NOTHING else tuple(text.split()) for text in correction.split("||")
    )
    return annotator, [Edit(start, end, corrections, kind)]
