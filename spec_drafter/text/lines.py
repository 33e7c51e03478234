"""Reading and writing text files without losing or shifting a line."""

import codecs
import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from spec_drafter.errors import SpecDrafterError
from spec_drafter.options import StrPath

STDIN = "<stdin>"
_DESCRIPTOR = re.compile(r"/dev/(stdout$|stderr$|fd/)|/proc/\w+/fd/")
_GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: StrPath | None) -> list[str]:
    """The lines of a file, or of standard input, without their line ends."""
    if path is None:
        return split_lines(sys.stdin.buffer.read(), STDIN)
    try:
        return split_lines(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise SpecDrafterError(f"{path}: {error.strerror}") from error


def split_lines(content: bytes, name: str) -> list[str]:
    """Only a line feed ends a line, or a carriage return where there is no line feed.

    `str.splitlines` would also break at U+2028, U+0085 and form feeds, and so misalign a test set.
    """
    text = _decode(content, name)
    lines = text.split("\n" if "\n" in text else "\r")
    if not lines[-1]:
        lines.pop()
    return [line.removesuffix("\r") for line in lines]


def _decode(content: bytes, name: str) -> str:
    if content.startswith(_GZIP_MAGIC):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise SpecDrafterError(f"{name}: damaged gzip file ({error})") from error
    has_utf16_mark = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if has_utf16_mark else "utf-8"
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding).count("\n") + 1
        raise SpecDrafterError(
            f"{name}, line {line}: not valid {encoding.upper()}; save the file as UTF-8"
        ) from error
    if "\0" in text:  # what UTF-16 without a mark looks like when read as UTF-8
        line = text.count("\n", 0, text.index("\0")) + 1
        raise SpecDrafterError(f"{name}, line {line}: a NUL character; save the file as UTF-8")
    return text


@contextmanager
def open_output(path: StrPath | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that appears whole or not at all."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    # A pipe or device cannot be replaced, and /dev/stdout may lead to a file that is appended to.
    if _DESCRIPTOR.match(str(path)) or (Path(path).exists() and not Path(path).is_file()):
        with _open(Path(path), "ab", path) as file:
            yield file
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with _open(partial, "wb", path) as file:
            yield file
        partial.replace(target)
    finally:
        if partial.exists():
            partial.unlink()


def _open(path: Path, mode: Literal["ab", "wb"], shown_as: StrPath) -> BinaryIO:
    try:
        return path.open(mode)
    except OSError as error:
        raise SpecDrafterError(f"{shown_as}: cannot write ({error.strerror})") from error


def join_lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
