"""Decoding many sentences in batches of similar length."""

from collections.abc import Callable

from tqdm import tqdm

from spec_drafter.decoding.hypothesis import Hypothesis
from spec_drafter.decoding.verifier import Rows

BatchDecoder = Callable[[Rows], list[Hypothesis]]


def decode_in_batches(
    decode: BatchDecoder, sources: Rows, batch_size: int, progress: "tqdm[None] | None" = None
) -> list[Hypothesis]:
    """Hypotheses in the order of `sources`. An empty source gets an empty one, at no cost."""
    hypotheses = [Hypothesis(finished=True) for _ in sources]
    # Longest first, so that a batch too large for memory fails at once.
    order = sorted(
        (i for i, source in enumerate(sources) if source), key=lambda i: -len(sources[i])
    )
    if progress is not None:
        progress.update(len(sources) - len(order))
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        for i, hypothesis in zip(batch, decode([sources[i] for i in batch]), strict=True):
            hypotheses[i] = hypothesis
        if progress is not None:
            progress.update(len(batch))
    return hypotheses
