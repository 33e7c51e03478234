"""Score a file of outputs against references."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from spec_drafter.errors import SpecDrafterError
from spec_drafter.evaluation.metrics import METRICS
from spec_drafter.evaluation.references import References, read_references
from spec_drafter.evaluation.scoring import Scorer
from spec_drafter.text.lines import STDIN, read_lines
from spec_drafter.text.output import join_lines, open_output

FORMAT = 1  # of the JSON


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--hypothesis", metavar="FILE", help="one output a line (default: stdin)")
    parser.add_argument("--source", metavar="FILE", help="the inputs, for gleu and errant")
    references = parser.add_mutually_exclusive_group(required=True)
    references.add_argument(
        "--reference", metavar="FILE", nargs="+", action="extend", help="plain text or M2 files"
    )
    references.add_argument("--test-set", metavar="NAME", help="a set of sacreBLEU's, like wmt14")
    parser.add_argument("--language-pair", metavar="PAIR", help="for --test-set, like en-de")
    parser.add_argument(
        "--metric",
        metavar="NAME",
        nargs="+",
        action="extend",
        choices=METRICS,
        required=True,
        help=", ".join(METRICS),
    )
    parser.add_argument(
        "--tokenize", action="store_true", help="tokenise English outputs for the GEC metrics"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")


def run(args: Namespace) -> None:
    scorer = Scorer(args.metric, _references(args), args.tokenize)
    hypotheses = read_lines(args.hypothesis)
    scores = scorer.score(hypotheses, args.hypothesis or STDIN)
    if args.json:
        metrics = {name: asdict(score) for name, score in scores.items()}
        report = {"format": FORMAT, "sentences": len(hypotheses), "metrics": metrics}
        lines = [json.dumps(report, indent=2)]
    else:
        width = max(map(len, scores))
        lines = [f"{name:{width}} {score}" for name, score in scores.items()]
    with open_output(None) as output:
        output.write(join_lines(lines))


def _references(args: Namespace) -> References:
    if (args.test_set is None) != (args.language_pair is None):
        raise SpecDrafterError("--test-set and --language-pair need each other")
    if args.test_set is None:
        return read_references(args.reference, args.source)
    if args.source is not None:
        raise SpecDrafterError("--test-set has its own source; leave out --source")
    from spec_drafter.evaluation.named_sets import fetch_references

    return fetch_references(args.test_set, args.language_pair)
