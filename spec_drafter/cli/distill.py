"""Write a verifier's outputs as a data-bin to train a drafter on. Run it again to resume."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from spec_drafter.cli import flags


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_models(parser)
    parser.add_argument("--input", metavar="FILE", help="source sentences (default: stdin)")
    parser.add_argument(
        "--valid-input", metavar="FILE", help="sentences to validate on (default: some of --input)"
    )
    parser.add_argument("--output", metavar="DIR", type=Path, required=True, help="the data-bin")
    flags.add_shared(parser)


def run(args: Namespace) -> None:
    options = flags.options_from(args)
    from spec_drafter.training.distill import distill

    distill(args.verifier, args.drafter, args.input, args.valid_input, args.output, options)
