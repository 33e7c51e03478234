"""A verifier's own outputs as a fairseq data-bin: what a drafter learns from."""

import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from tqdm import tqdm

from spec_drafter.decoding.assembly import verified_pipeline
from spec_drafter.decoding.hypothesis import Rows
from spec_drafter.decoding.pipeline import Pipeline
from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.names import is_checkpoint
from spec_drafter.options import Options, StrPath
from spec_drafter.text.lines import STDIN, open_output, read_lines
from spec_drafter.text.tokenizer import FairseqTokenizer
from spec_drafter.text.vocabulary import EOS
from spec_drafter.training.databin import write_dataset
from spec_drafter.training.journal import Journal

logger = logging.getLogger(__name__)

JOURNAL_NAME = "distill.jsonl"
_BATCHES_PER_SAVE = 32  # enough to sort by length well, few enough that a kill loses little
_MAX_HELD_OUT = 1000


def distill(
    verifier: StrPath,
    drafter: StrPath,
    train_input: StrPath | None,
    valid_input: StrPath | None,
    folder: Path,
    options: Options,
) -> None:
    if not is_checkpoint(verifier):
        raise SpecDrafterError(f"{verifier}: distill needs a fairseq checkpoint as its verifier")
    pipeline = verified_pipeline(verifier, drafter, options)
    tokenizer = pipeline.tokenizer
    assert isinstance(tokenizer, FairseqTokenizer)
    train = _read_sources(pipeline, train_input)
    if valid_input is None:
        train, valid = _hold_out(train, str(train_input or STDIN))
    else:
        valid = _read_sources(pipeline, valid_input)

    journal_path = folder / JOURNAL_NAME
    if not journal_path.exists() and any(folder.glob("*.idx")):
        raise SpecDrafterError(f"{folder} already holds another data-bin; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    job = {
        "verifier": _file_digest(Path(verifier)),
        "input": _digest(json.dumps(source).encode() for source in [*valid, [], *train]),
        "--max-len": options.max_len,
        "--min-len": options.min_len,
        "--no-repeat-ngram-size": options.no_repeat_ngram_size,
        "--dtype": options.dtype,
    }
    distinct = list(dict.fromkeys(map(tuple, valid + train)))
    decoded = _decode_resumably(pipeline, [*map(list, distinct)], Journal(journal_path, job))
    outputs = dict(zip(distinct, decoded, strict=True))
    targets = [[*outputs[tuple(source)], EOS] for source in valid + train]

    source_lang, target_lang = tokenizer.languages
    for lang, vocabulary, rows in (
        (source_lang, tokenizer.source, valid + train),
        (target_lang, tokenizer.target, targets),
    ):
        with open_output(folder / f"dict.{lang}.txt") as file:
            file.write(vocabulary.as_file())
        write_dataset(folder / f"valid.{source_lang}-{target_lang}.{lang}", rows[: len(valid)])
        write_dataset(folder / f"train.{source_lang}-{target_lang}.{lang}", rows[len(valid) :])
    logger.info(f"{folder}: {len(train)} training and {len(valid)} validation sentences")


def _read_sources(pipeline: Pipeline, path: StrPath | None) -> list[list[int]]:
    """Blank lines teach nothing and are left out."""
    name = str(path or STDIN)
    sources = [source for source in pipeline.encode(read_lines(path), name) if source]
    if not sources:
        raise SpecDrafterError(f"{name}: no text to distil")
    return sources


def _hold_out(sources: list[list[int]], name: str) -> tuple[list[list[int]], list[list[int]]]:
    """Validate on one line in twenty, or fewer of a large file, evenly spaced."""
    if len(sources) < 2:
        raise SpecDrafterError(f"{name}: one line is too few to hold any out; give --valid-input")
    step = max(20, -(-len(sources) // _MAX_HELD_OUT))
    return [source for i, source in enumerate(sources) if i % step], sources[::step]


def _decode_resumably(pipeline: Pipeline, sources: Rows, journal: Journal) -> list[list[int]]:
    """Each record names its sentence, so even two runs in one folder cannot misalign them."""
    outputs = dict(journal.records)
    if outputs:
        logger.info(f"{len(outputs)} of {len(sources)} sentences are already decoded")
    remaining = [i for i in range(len(sources)) if i not in outputs]
    chunk = _BATCHES_PER_SAVE * pipeline.options.batch_size
    with tqdm(total=len(sources), initial=len(outputs), unit="line", disable=None) as bar:
        for start in range(0, len(remaining), chunk):
            rows = remaining[start : start + chunk]
            hypotheses = pipeline.decode([sources[i] for i in rows], bar.update)
            records = [
                (i, hypothesis.tokens) for i, hypothesis in zip(rows, hypotheses, strict=True)
            ]
            journal.extend(records)
            outputs.update(records)
    return [outputs[i] for i in range(len(sources))]


def _digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return _digest(iter(lambda: file.read(1 << 20), b""))
