"""`make gpu-check`, small and on the CPU, where only torch and transformers are installed."""

import json
import os
import re
import subprocess
import sys
from importlib import metadata

from packaging.requirements import Requirement

from tests.support import ROOT


def link_installed(name, folder):
    """Link a distribution into `folder`, with those that it requires."""
    distribution = metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {".."}:
        if not (folder / top).is_symlink():
            (folder / top).symlink_to(distribution.locate_file(top))
    for need in map(Requirement, distribution.requires or []):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            link_installed(need.name, folder)


def test_only_chooses_checks_by_the_start_of_their_names_and_refuses_to_run_none(tmp_path):
    output = tmp_path / "report.json"
    command = [sys.executable, "-m", "benchmarks.gpu_check", "--device=cpu", f"--output={output}"]
    subprocess.run([*command, "--only", "waits with b", "running"], cwd=ROOT, check=True)
    chosen = json.loads(output.read_text())["checks"]
    assert list(chosen) == ["waits with block", "running out of memory"]
    done = subprocess.run([*command, "--only", "memory"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2
    assert "matches none of these: logits of flan-t5; " in done.stderr


def test_it_passes_with_only_torch_and_transformers(tmp_path):
    for name in ("torch", "transformers"):
        link_installed(name, tmp_path)
    assert not {"fairseq", "hydra", "sentencepiece", "xxhash"} & {
        p.name for p in tmp_path.iterdir()
    }
    python, output = f"{sys.executable} -S", tmp_path / "report.json"  # -S hides site-packages.
    done = subprocess.run(
        ["make", "gpu-check", "DEVICE=cpu", f"PYTHON={python}", f"FLAGS=--output {output}"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    checks = json.loads(output.read_text())["checks"]
    passed = {name for name, check in checks.items() if check["status"] == "passed"}
    assert {"logits of bart", "logits of gemma3_text"} <= passed
    assert {"beams with attached", "training of block"} <= passed
    assert len(checks["cost of an iteration, toy"]["rows"]) == 8
    assert "attention_backends: flash, mem_efficient, math\n" in done.stdout
    assert "skipped: waits with copy\n    reason: a CPU never waits\n" in done.stdout
    assert f"{len(passed)} passed, 0 failed, {len(checks) - len(passed)} skipped" in done.stdout
    assert re.search(r"way greedy, eager, milliseconds [\d.]+ \([\d.]+ to [\d.]+\)", done.stdout)
