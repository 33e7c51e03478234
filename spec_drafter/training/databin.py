"""Writing fairseq's memory-mapped datasets, so that distillation runs where fairseq is absent."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spec_drafter.text.lines import open_output

_MAGIC = b"MMIDIDX\0\0"
_FORMAT = 1
_INT32 = 4  # fairseq's code for the type of a token


def write_dataset(prefix: Path, rows: Sequence[Sequence[int]]) -> None:
    """`prefix.bin` holds the tokens, and `prefix.idx` each row's length and byte offset."""
    with open_output(f"{prefix}.bin") as file:
        for row in rows:
            file.write(np.array(row, dtype="<i4").tobytes())
    lengths = np.array([len(row) for row in rows], dtype="<i8")
    offsets = (lengths.cumsum() - lengths) * 4
    with open_output(f"{prefix}.idx") as file:
        file.write(_MAGIC + struct.pack("<QBQ", _FORMAT, _INT32, len(rows)))
        file.write(lengths.astype("<i4").tobytes() + offsets.tobytes())
