"""Digests of what a run reads, so that it resumes only with the same things."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from spec_drafter.errors import import_extra
from spec_drafter.loading.fingerprint import digest
from spec_drafter.options import STEERING_FILES, SUBWORD_FILES, Options, StrPath, flag

_FILES = (*SUBWORD_FILES, *STEERING_FILES)
_MODEL_FILES = ("*.json", "*.safetensors", "pytorch_model*.bin", "*.model", "*.spm", "*.txt")
SPEED_ONLY = ("backend", "batch_size", "block_size", "device", "threads")


def file_digest(path: StrPath) -> str:
    with Path(path).open("rb") as file:
        return digest(iter(lambda: file.read(1 << 20), b""))


def model_digests(name: StrPath) -> dict[str, str]:
    """The SHA-256 of each file of a model that has been loaded, or the keywords in its name."""
    if isinstance(name, str) and name.startswith("copy,"):
        return {"first": "copy", **model_digests(name.removeprefix("copy,"))}
    if isinstance(name, str) and (name in ("none", "copy") or name.startswith("self:")):
        return {"name": name}
    path = Path(name)
    if path.is_file():
        return {path.name: file_digest(path)}
    if not path.is_dir():
        hub = import_extra("huggingface_hub", "hf")
        path = Path(hub.try_to_load_from_cache(path.as_posix(), "config.json")).parent
    files = sorted(
        {file for pattern in _MODEL_FILES + SUBWORD_FILES for file in path.glob(pattern)}
    )
    return {file.name: file_digest(file) for file in files}


def option_digests(options: Options, ignored: tuple[str, ...] = ()) -> dict[str, Any]:
    """Each setting under its flag, with a file's contents in place of its name."""
    values = {name: value for name, value in asdict(options).items() if name not in ignored}
    values |= {name: file_digest(values[name]) for name in _FILES if values[name] is not None}
    if options.data is not None:
        values["data"] = [file_digest(f) for f in sorted(Path(options.data).glob("dict.*.txt"))]
    return {flag(name): value for name, value in values.items()}
