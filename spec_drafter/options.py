"""Every decoding setting, as both the command line and `load` spell it."""

from dataclasses import dataclass
from os import PathLike

from spec_drafter.errors import SpecDrafterError

StrPath = str | PathLike[str]

DTYPES = ("float32", "float16", "bfloat16")
BPES = ("sentencepiece", "subword_nmt", "fastbpe", "gpt2")
TOKENIZERS = ("moses", "space")
TOO_LONG = ("refuse", "truncate", "skip")
SUBWORD_FILES = ("sentencepiece_model", "bpe_codes", "gpt2_encoder_json", "gpt2_vocab_bpe")
FAIRSEQ_ONLY = ("data", "bpe", "tokenizer", *SUBWORD_FILES)

_MINIMA = {
    "block_size": 1,
    "batch_size": 1,
    "beta": 1,
    "max_len": 1,
    "min_len": 0,
    "no_repeat_ngram_size": 0,
    "threads": 1,
}
_CHOICES = {"dtype": DTYPES, "bpe": BPES, "tokenizer": TOKENIZERS, "too_long": TOO_LONG}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/decoding.md explains each setting. None leaves the choice to the model."""

    data: StrPath | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    source_prefix: str = ""
    too_long: str = "refuse"

    block_size: int | None = None
    batch_size: int = 32
    beta: int | None = None
    tau: float | None = None
    max_len: int | None = None
    min_len: int | None = None
    no_repeat_ngram_size: int | None = None

    device: str = "cpu"
    dtype: str = "float32"
    threads: int | None = None

    bpe: str | None = None
    bpe_codes: StrPath | None = None
    bpe_separator: str = "@@"
    sentencepiece_model: StrPath | None = None
    gpt2_encoder_json: StrPath | None = None
    gpt2_vocab_bpe: StrPath | None = None
    keep_bpe: bool = False
    tokenizer: str | None = None
    moses_no_dash_splits: bool = False
    moses_no_escape: bool = False

    def __post_init__(self) -> None:
        for name, least in _MINIMA.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= least):
                raise SpecDrafterError(
                    f"{flag(name)} must be a whole number from {least}, not {value!r}"
                )
        if self.tau is not None and not self.tau >= 0:
            raise SpecDrafterError(f"--tau must be 0 or more, not {self.tau!r}")
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise SpecDrafterError(
                    f"{flag(name)} must be one of {', '.join(choices)}, not {value!r}"
                )
