"""Every decoding setting, as both the command line and `load` spell it."""

from dataclasses import dataclass
from os import PathLike

from spec_drafter.errors import SpecDrafterError

StrPath = str | PathLike[str]

DTYPES = ("float32", "float16", "bfloat16")
BPES = ("sentencepiece", "subword_nmt", "fastbpe", "gpt2")
TOKENIZERS = ("moses", "space")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/decoding.md explains each setting. None leaves the choice to the model."""

    data: StrPath | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    source_prefix: str = ""

    block_size: int | None = None
    batch_size: int = 32
    beta: int | None = None
    tau: float | None = None
    max_len: int | None = None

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
        for name in ("block_size", "batch_size", "beta", "max_len", "threads"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= 1):
                raise SpecDrafterError(f"{flag(name)} must be a whole number from 1, not {value!r}")
        if self.tau is not None and not self.tau >= 0:
            raise SpecDrafterError(f"--tau must be 0 or more, not {self.tau!r}")
        for name, choices in (("dtype", DTYPES), ("bpe", BPES), ("tokenizer", TOKENIZERS)):
            value = getattr(self, name)
            if value is not None and value not in choices:
                raise SpecDrafterError(
                    f"{flag(name)} must be one of {', '.join(choices)}, not {value!r}"
                )
