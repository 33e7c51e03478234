#!/usr/bin/env python
"""Make new sentences from old: the start of one, joined at two shared words to the end of another.

A drafter learns what its verifier does with any text, so it needs no translations of these, and new
text teaches it more than another epoch does.
"""

import argparse
import random
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise


def splices(sentences: list[list[str]], words: range, rng: random.Random) -> Iterator[str]:
    """Distinct new sentences whose lengths are in `words`, until few are left to find."""
    places = defaultdict(list)
    for sentence in sentences:
        for place, pair in enumerate(pairwise(sentence)):
            places[pair].append((sentence, place))
    seen, misses = {" ".join(sentence) for sentence in sentences}, 0
    while misses < 10_000:
        sentence, misses = rng.choice(sentences), misses + 1
        place = rng.randrange(len(sentence) - 1)
        other, other_place = rng.choice(places[sentence[place], sentence[place + 1]])
        spliced = sentence[:place] + other[other_place:]
        if len(spliced) in words and (line := " ".join(spliced)) not in seen:
            seen.add(line)
            misses = 0
            yield line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many lines to make of standard input's")
    parser.add_argument("--words", type=int, nargs=2, default=(9, 30), metavar=("MIN", "MAX"))
    args = parser.parse_args()
    lines = dict.fromkeys(line.decode() for line in sys.stdin.buffer)
    sentences = [words for line in lines if len(words := line.split()) > 4]
    words = range(args.words[0], args.words[1] + 1)
    for line in islice(splices(sentences, words, random.Random(1)), args.count if sentences else 0):
        sys.stdout.buffer.write(f"{line}\n".encode())


if __name__ == "__main__":
    main()
