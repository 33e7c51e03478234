"""A run from `--input` to `--output` and `--stats`."""

import json
import logging
from argparse import Namespace
from contextlib import nullcontext
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING

from spec_drafter.errors import SpecDrafterError
from spec_drafter.options import SUBWORD_FILES, flag
from spec_drafter.text.lines import STDIN, join_lines, open_output, read_lines

if TYPE_CHECKING:
    from spec_drafter.api import Generator

logger = logging.getLogger(__name__)

_WRITTEN = ("output", "stats")
_READ = ("input", "verifier", "drafter", *SUBWORD_FILES)


def decode_file(generator: "Generator", args: Namespace) -> None:
    _refuse_overwriting(args)
    lines = read_lines(args.input)
    # Opened first, so that an unwritable path fails before the work and not after it.
    with open_output(args.stats) if args.stats else nullcontext() as stats:
        with open_output(args.output) as output:
            result = generator.generate(lines, name=args.input or STDIN, progress=True)
            output.write(join_lines(result.texts))
        if stats is not None:
            stats.write(join_lines([json.dumps(result.statistics.as_dict(), indent=2)]))
    logger.info(result.statistics)


def _refuse_overwriting(args: Namespace) -> None:
    named = [(name, getattr(args, name, None)) for name in _WRITTEN + _READ]
    paths = [
        (name, Path(value.removeprefix("copy,")).resolve())
        for name, value in named
        if value is not None
    ]
    for (name, path), (other_name, other_path) in combinations(paths, 2):
        if name in _WRITTEN and path == other_path and (path.is_file() or not path.exists()):
            raise SpecDrafterError(f"{flag(name)} and {flag(other_name)} are the same file: {path}")
