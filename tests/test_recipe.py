"""`scripts/train_pair.sh`, as far as the verifier. Its drafters' configs have their own tests."""

import os
import subprocess
import sys
from pathlib import Path

import spec_drafter
from tests.support import REFERENCE, ROOT

LATER_STEPS = ("distill", "train_drafter", "distill_spliced", "start_attached", "finish_attached")


def test_raw_text_becomes_a_verifier_that_decodes(tmp_path):
    (tmp_path / "done").mkdir()
    for step in LATER_STEPS:
        (tmp_path / "done" / step).touch()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    sizes = {"VOCAB_SIZE": "60", "FIRST_UPDATES": "1", "LONG_UPDATES": "1"}
    command = [ROOT / "scripts/train_pair.sh", REFERENCE / "text", tmp_path]
    subprocess.run(command, env=os.environ | sizes | {"PATH": path}, check=True)

    generator = spec_drafter.load(
        tmp_path / "models/verifier.pt",
        bpe="sentencepiece",
        sentencepiece_model=tmp_path / "models/sentencepiece.model",
        backend="torch",
        max_len=3,
    )
    assert generator.generate(["the dog has seen the cat ."]).statistics.tokens > 0
    assert not (tmp_path / "models/drafter.pt").exists()
