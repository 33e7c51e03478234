"""The libraries and the hardware that a figure was measured with."""

import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import torch

from spec_drafter.version import __version__

_LIBRARIES = ("torch", "onnxruntime", "numpy", "transformers", "sentencepiece", "sacrebleu")


def versions() -> dict[str, str]:
    found = {"spec-drafter": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def hardware(device: str) -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]  # type: ignore[index]
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor,
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": None if device == "cpu" else torch.cuda.get_device_name(device),
    }
