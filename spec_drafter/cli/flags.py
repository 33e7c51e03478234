"""The flags that several commands share, and their way into `Options`."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from dataclasses import fields

from spec_drafter.options import BPES, DTYPES, TOKENIZERS, TOO_LONG, Options


def add_models(parser: ArgumentParser) -> None:
    """The verifier, the drafter, and the verifier's constraints."""
    parser.add_argument(
        "--verifier", required=True, help="a fairseq checkpoint, or a Hugging Face name or folder"
    )
    parser.add_argument(
        "--drafter",
        default="none",
        help="none (the default), copy, self:N, a block drafter, a smaller model, or copy,OTHER",
    )
    add = parser.add_argument_group(
        "constraints (default: the model's own)", argument_default=SUPPRESS
    ).add_argument
    add("--min-len", type=int, metavar="N", help="fewest tokens in an output")
    add("--no-repeat-ngram-size", type=int, metavar="N", help="never repeat N tokens; 0 allows it")


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument("--input", metavar="FILE", help="one sentence a line (default: stdin)")
    parser.add_argument("--output", metavar="FILE", help="one result a line (default: stdout)")
    parser.add_argument("--stats", metavar="FILE", help="write the statistics here as JSON")


def add_acceptance(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "relaxed acceptance (changes the output)", argument_default=SUPPRESS
    ).add_argument
    add("--beta", type=int, help="accept any of the verifier's best BETA tokens")
    add("--tau", type=float, help="accept a token whose logit is within TAU of the best")


def add_shared(parser: ArgumentParser) -> None:
    """Flags that are not given stay out of the namespace, so `Options` alone has the defaults."""
    add = parser.add_argument_group("decoding", argument_default=SUPPRESS).add_argument
    add("--block-size", type=int, metavar="K", help="tokens in a draft (default: the drafter's)")
    add("--batch-size", type=int, metavar="N", help=f"sentences (default: {Options.batch_size})")
    add("--max-len", type=int, metavar="N", help="most tokens in an output (default: the model's)")
    add("--device", help=f"cpu, cuda or cuda:N (default: {Options.device})")
    add("--dtype", choices=DTYPES, help=f"default: {Options.dtype}")
    add("--threads", type=int, metavar="N", help="CPU threads (default: PyTorch's choice)")

    add = parser.add_argument_group("text", argument_default=SUPPRESS).add_argument
    add("--data", metavar="DIR", help="the folder with dict.*.txt (default: the checkpoint's)")
    add("--source-lang", "-s", metavar="LANG", help="a dictionary's suffix, or a language tag")
    add("--target-lang", "-t", metavar="LANG", help="a dictionary's suffix, or a language tag")
    add("--source-prefix", metavar="TEXT", help="text to put before each line")
    add("--too-long", choices=TOO_LONG, help="for a line the model cannot read (default: refuse)")
    add("--bpe", choices=BPES, help="segment raw text (default: the input is segmented)")
    add("--sentencepiece-model", metavar="FILE", help="for --bpe sentencepiece")
    add("--bpe-codes", metavar="FILE", help="for --bpe subword_nmt and fastbpe")
    add("--bpe-separator", metavar="TEXT", help=f"default: {Options.bpe_separator}")
    add("--gpt2-encoder-json", metavar="FILE", help="for --bpe gpt2")
    add("--gpt2-vocab-bpe", metavar="FILE", help="for --bpe gpt2")
    add("--keep-bpe", action="store_true", help="write the output as the model's own symbols")
    add("--tokenizer", choices=TOKENIZERS, help="split words before --bpe, and join them after")
    add("--moses-no-dash-splits", action="store_true", help="keep hyphenated words whole")
    add("--moses-no-escape", action="store_true", help="don't escape quotes and brackets")


def options_from(args: Namespace) -> Options:
    names = (field.name for field in fields(Options))
    return Options(**{name: getattr(args, name) for name in names if hasattr(args, name)})
