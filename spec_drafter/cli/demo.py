"""Translate English to German with the bundled models, and show what each iteration accepted."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "sentences", nargs="*", default=[], help="English sentences (default: some examples)"
    )
    source.add_argument(
        "--check", action="store_true", help="compare with the stored output, to test an install"
    )


def run(args: Namespace) -> None:
    from spec_drafter import demo

    if args.check:
        demo.check()
    else:
        demo.show(args.sentences)
