"""Decode text with a verifier, sped up by a drafter."""

from argparse import ArgumentParser, Namespace

from spec_drafter.cli import flags
from spec_drafter.cli.files import decode_file


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_models(parser)
    flags.add_files(parser)
    flags.add_acceptance(parser)
    flags.add_shared(parser)


def run(args: Namespace) -> None:
    options = flags.options_from(args)
    from spec_drafter.api import Generator
    from spec_drafter.decoding.assembly import verified_pipeline

    decode_file(Generator(verified_pipeline(args.verifier, args.drafter, options)), args)
