"""Decoding many sentences in batches of similar length."""

from collections.abc import Callable

from spec_drafter.decoding.hypothesis import Hypothesis, Rows

BatchDecoder = Callable[[Rows], list[Hypothesis]]
Progress = Callable[[int], object]  # told how many more sentences are done


def decode_in_batches(
    decode: BatchDecoder, sources: Rows, batch_size: int, advance: Progress | None = None
) -> list[Hypothesis]:
    """Hypotheses in the order of `sources`. An empty source gets an empty one, at no cost."""
    hypotheses = [Hypothesis(finished=True) for _ in sources]
    # Longest first, so that a batch too large for memory fails at once.
    order = sorted(
        (i for i, source in enumerate(sources) if source), key=lambda i: -len(sources[i])
    )
    if advance is not None:
        advance(len(sources) - len(order))
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        for i, hypothesis in zip(batch, decode([sources[i] for i in batch]), strict=True):
            hypotheses[i] = hypothesis
        if advance is not None:
            advance(len(batch))
    return hypotheses
