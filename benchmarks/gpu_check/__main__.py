"""Check and time spec-drafter on a GPU, and write one JSON file. docs/gpu.md explains it.

    python -m benchmarks.gpu_check [--device cuda] [--output gpu-check.json]

With `--device cpu`, the same code runs without graphs, and at small sizes unless `--full` is given.
"""

import argparse
import json
import os
import platform
import sys
import traceback
from collections import Counter
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import Any

os.environ["HF_HUB_OFFLINE"] = "1"  # transformers reads this when it is imported.
os.environ["SPEC_DRAFTER_CACHE_GB"] = "0"  # The cache folder needs two more libraries.

import torch
import transformers

from spec_drafter import SpecDrafterError, __version__
from spec_drafter.loading.huggingface.library import import_transformers
from spec_drafter.nn.switches import REAL_FLOAT32, WITHOUT_CUDNN_ATTENTION
from spec_drafter.runtime.torch.runtime import select_device

from . import decoding, parity, recovery, timing, training
from .common import Check, Skipped, graphs_of

_SECONDS = 420  # No check starts later than this, so that the whole takes under 8 minutes.
_STATUSES = ("passed", "failed", "skipped", "out of time")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda (the default), cuda:N or cpu")
    parser.add_argument("--output", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--full", action="store_true", help="use the GPU's sizes on a CPU too")
    parser.add_argument("--only", nargs="+", help="run only the checks whose names begin so")
    args = parser.parse_args()
    try:
        import_transformers()
        device = select_device(args.device)
        args.output.touch()
    except (SpecDrafterError, OSError) as error:
        parser.exit(2, f"gpu-check: {error}\n")

    started, results = perf_counter(), {}
    report: dict[str, Any] = {"environment": _environment(device), "note": timing.NOTE}
    print(*_lines(report["environment"]), sep="\n")
    # A capture that fails on purpose ends all capturing, so `recovery` comes last.
    parts = parity, decoding, timing, training, recovery
    is_small = device.type == "cpu" and not args.full
    checks = dict(chain.from_iterable(part.checks(args.device, is_small) for part in parts))
    if args.only:
        if not (names := [name for name in checks if name.startswith(tuple(args.only))]):
            parser.exit(2, f"gpu-check: --only matches none of these: {'; '.join(checks)}\n")
        checks = {name: checks[name] for name in names}
    for name, check in checks.items():
        is_late = perf_counter() - started > _SECONDS
        results[name] = {"status": "out of time"} if is_late else _outcome(check, args.device)
        status, details = results[name]["status"], dict(list(results[name].items())[1:])
        if "error" in details:
            details["error"] = details["error"][-1]
        print(f"{status}: {name}", *_lines(details), sep="\n    ", flush=True)
        # A crash of the driver would lose whatever is not yet written.
        report |= {"seconds": round(perf_counter() - started), "checks": results}
        args.output.write_text(json.dumps(report, indent=1) + "\n")
    counts = Counter(result["status"] for result in results.values())
    summary = ", ".join(f"{counts[status]} {status}" for status in _STATUSES)
    print(f"Of {len(results)} checks on {report['environment']['device']}: {summary}.")
    if counts["skipped"]:
        print("A skipped check did not run, and shows nothing.")
    print(timing.NOTE, f"See {args.output}.")
    return 1 if counts["failed"] or counts["out of time"] else 0


def _lines(figures: dict[str, Any]) -> list[str]:
    """A line for each figure, and for each row of a table."""

    def text(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} {text(own)}" for name, own in value.items())
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    lines: list[str] = []
    for name, value in figures.items():
        lines += map(text, value) if name == "rows" else [f"{name}: {text(value)}"]
    return lines


def _outcome(check: Check, device: str) -> dict[str, Any]:
    torch.manual_seed(0)
    try:
        return {"status": "passed", **check()}
    except Skipped as reason:
        return {"status": "skipped", "reason": str(reason)}
    except Exception:
        return {"status": "failed", "error": traceback.format_exc().splitlines()}
    finally:
        graphs_of(device).clear()


def _environment(device: torch.device) -> dict[str, Any]:
    is_gpu = device.type == "cuda"
    with REAL_FLOAT32, WITHOUT_CUDNN_ATTENTION:  # as they are while a network runs
        precision = torch.get_float32_matmul_precision()
        backends = [
            name
            for name in ("flash", "mem_efficient", "math", "cudnn")
            if getattr(torch.backends.cuda, f"{name}_sdp_enabled")()
        ]
    return {
        "device": torch.cuda.get_device_name(device) if is_gpu else f"CPU ({platform.machine()})",
        "cuda": torch.version.cuda,
        "attention_backends": ", ".join(backends),
        "float32_matmul_precision": precision,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "transformers": transformers.__version__,
        "spec-drafter": __version__,
    }


if __name__ == "__main__":
    sys.exit(main())
