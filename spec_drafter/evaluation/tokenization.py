"""GEC references are tokenised, and a model's output often is not."""

import re
from collections.abc import Sequence

_ATTACHED = re.compile(r"[^\W\d]{2}(?:[,.?!;:](?:\s|$)|n't\b|'s\b)")
_MARGIN = 0.1  # tokenised text has a few such lines too, from abbreviations


def looks_less_tokenized(lines: Sequence[str], than: Sequence[str]) -> bool:
    return _attached_share(lines) > _attached_share(than) + _MARGIN


def _attached_share(lines: Sequence[str]) -> float:
    """The share of lines where punctuation or a clitic is attached to a word."""
    return sum(bool(_ATTACHED.search(line)) for line in lines) / len(lines)


def tokenize_like(sources: Sequence[str], hypotheses: Sequence[str]) -> list[str]:
    """Split English in the Penn Treebank's way, but leave whole what its source has as a token.

    Splitting those (`etc.`, or a writer's `end.Next`) would count as edits that no system made.
    """
    from nltk.tokenize import NLTKWordTokenizer

    tokenizer = NLTKWordTokenizer()
    has_treebank_quotes = any("``" in source for source in sources)

    def split(word: str, known: set[str]) -> list[str]:
        if word in known:
            return [word]
        if word[-1] in ",.?!;:" and word[:-1] in known:
            return [word[:-1], word[-1]]
        tokens: list[str] = tokenizer.tokenize(word)
        if '"' in word and not has_treebank_quotes:
            return ['"' if token in ("``", "''") else token for token in tokens]
        return tokens

    tokenized = []
    for source, hypothesis in zip(sources, hypotheses, strict=True):
        known = set(source.split())
        tokenized.append(" ".join(t for word in hypothesis.split() for t in split(word, known)))
    return tokenized
