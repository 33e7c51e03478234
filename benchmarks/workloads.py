"""The models, texts and settings that the benchmarks run. docs/performance.md describes them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

ROOT = Path(__file__).parent.parent
BUILD = ROOT / "build/benchmarks"  # What takes long to make is kept here between runs.
DEMO = ROOT / "spec_drafter/demo"
GEC_MODEL = "t5-small-gec"  # This folder in DATA comes from scripts/finetune.py, with its prefix.


@dataclass(frozen=True, kw_only=True)
class Workload:
    verifier: str
    drafter: str = "auto"  # This is what a user gets who names none.
    block_size: int | str | None = "auto"
    source: Path | str  # The table below names its files within DATA.
    reference: Path | str | None = None
    lines: int = 200
    source_prefix: str = ""
    langs: tuple[str, str] = ("en", "de")  # Only a fairseq verifier needs them.
    chat: bool = False  # If so, the model is decoder-only.
    corrects: bool = False  # If so, the lines that the model edits are counted.
    dtype: str = "float32"
    batch_size: int = 1
    beam: int | Literal["model"] = 1
    max_len: int | Literal["model"] = 256
    runs: int = 1  # At batch 1 the systems take many short turns, so one run evens out noise.
    lines_a_turn: int = 1
    skips_loops: bool = False  # If so, a line whose output repeats itself does not count.
    more_systems: tuple[str, ...] = ()  # The drafters and systems that this workload alone has.
    # The speeds to reach. The release runs only where there is one for it.
    times_release: float | None = None
    times_ctranslate2: float | None = None

    @property
    def is_fairseq(self) -> bool:
        return self.verifier.endswith(".pt")

    @property
    def sentencepiece_model(self) -> Path:
        return Path(self.verifier).with_name("sentencepiece.model")

    @property
    def title(self) -> str:
        """The model, the text, and the settings that are not the usual ones."""
        parts = {
            "bundled model" if self.verifier == _DEMO.verifier else Path(self.verifier).name: True,
            Path(self.source).parent.name: True,
            "trained drafter": self.drafter != "auto",
            f"beam {self.beam}": self.beam != 1,
            f"batch {self.batch_size}": self.batch_size > 1,
            self.dtype: self.dtype != "float32",
        }
        return ", ".join(part for part, applies in parts.items() if applies)

    def options(self) -> dict[str, Any]:
        """The keyword arguments of `spec_drafter.load`."""
        subwords = {"bpe": "sentencepiece", "sentencepiece_model": self.sentencepiece_model}
        return (subwords if self.is_fairseq else {}) | {
            "mode": "raw",  # The other systems give the toolkit's text.
            "block_size": self.block_size,
            "source_prefix": self.source_prefix,
            "chat": self.chat,
            "dtype": self.dtype,
            "batch_size": self.batch_size,
            "beam": self.beam,
            "max_len": None if self.max_len == "model" else self.max_len,
            "too_long": "truncate",
        }


_NEWS = Workload(
    verifier="google-t5/t5-small",
    source="news/newstest2014.en",
    reference="news/newstest2014.de",
    lines=80,
    source_prefix="translate English to German: ",
    max_len=128,
)
_UNTRAINED = replace(_NEWS, skips_loops=True, times_release=1.25)
_FLAN = replace(_UNTRAINED, times_release=2.4, times_ctranslate2=3.0)
_DRAFTER = str(ROOT / "checkpoints/t5-small.en-de")
_MULTI30K = replace(
    _NEWS,
    drafter=_DRAFTER,
    source="multi30k/test2016.en",
    reference="multi30k/test2016.de",
    lines=150,
)
_BATCH = replace(_MULTI30K, batch_size=32, lines=128, runs=7, more_systems=("auto",))
_BEAMS = replace(_MULTI30K, lines=40, more_systems=("auto",))
_DEMO = Workload(
    verifier=str(DEMO / "verifier.pt"),
    drafter=str(DEMO / "attached"),
    source="tatoeba/test.en",
    reference="tatoeba/test.de",
    lines=1000,
    max_len=127,
    lines_a_turn=10,  # One line takes no longer than changing turns does.
)
WORKLOADS = {
    "flan-small": replace(_FLAN, verifier="google/flan-t5-small", lines=60),
    "flan-base": replace(_FLAN, verifier="google/flan-t5-base", lines=30),
    "t5-small": _UNTRAINED,
    "t5-base": replace(_UNTRAINED, verifier="google-t5/t5-base", lines=24),
    "jfleg": Workload(
        verifier="HuggingFaceTB/SmolLM2-135M-Instruct",
        source="jfleg/test.src",
        reference="jfleg/test.ref0",
        lines=30,
        source_prefix="Correct the grammar of this sentence: ",
        chat=True,
        corrects=True,
        max_len=96,
        skips_loops=True,
        more_systems=("copy", "llama.cpp", "transformers", "transformers, prompt lookup"),
        times_release=1.25,
    ),
    "multi30k": replace(
        _MULTI30K, more_systems=("CTranslate2, int8", "transformers"), times_release=1.15
    ),
    "multi30k-int8": replace(_MULTI30K, dtype="int8", more_systems=("auto",), times_release=1.0),
    "news": replace(_NEWS, drafter=_DRAFTER, times_release=1.15),
    "multi30k-batch32": replace(_BATCH, times_release=1.15),
    "multi30k-batch32-int8": replace(_BATCH, dtype="int8", times_release=1.5),
    "conll14": Workload(
        verifier=GEC_MODEL,
        source="conll14/test.src",
        lines=100,
        corrects=True,
        more_systems=("copy",),
    ),
    "cnndm": Workload(
        verifier="facebook/bart-large-cnn",
        source="cnndm/test.source",
        reference="cnndm/test.target",
        lines=4,
        max_len=140,
    ),
    "demo": replace(_DEMO, more_systems=("auto", "fairseq")),
    "multi30k-beam2": replace(_BEAMS, beam=2),
    "multi30k-beam5": replace(_BEAMS, beam=5),
    "multi30k-beam5-batch32": replace(_BATCH, beam=5, lines=64, runs=2),
    "demo-beam5": replace(_DEMO, beam=5, lines=400, more_systems=("auto",)),
}
