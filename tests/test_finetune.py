"""`scripts/finetune.py`, and what `scripts/train_t5_drafter.sh` chooses to learn from."""

import runpy
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from spec_drafter import load
from tests.hf_models import save_model
from tests.support import ROOT, lines_of
from tests.test_sweep_scripts import in_empty_folder, run_script  # noqa: F401

SCRIPT = runpy.run_path(ROOT / "scripts/finetune.py")
M2 = """\
S the dog have see cat .
A 4 4|||M|||the|||REQUIRED|||-NONE-|||0
A 2 4|||R|||has seen||saw|||REQUIRED|||-NONE-|||0
A 0 1|||U|||-NONE-|||REQUIRED|||-NONE-|||1

S the cat .
A -1 -1|||noop|||-NONE-|||REQUIRED|||-NONE-|||0
"""
FLAGS = "--model t5 --m2 a.m2 --parallel source target --source-prefix=the --batch-size 2"


@pytest.fixture(autouse=True)
def files(in_empty_folder):  # noqa: F811
    for name, text in {"a.m2": M2, "source": "a cat \ndog\n", "target": "a cat\nthe dog\n"}.items():
        Path(name).write_text(text)


def finetune(flags):
    return SCRIPT["main"](f"{FLAGS} {flags}".split())


def test_each_annotator_and_reference_gives_a_pair_if_it_edits():
    assert SCRIPT["read_pairs"](["a.m2"], [["source", "target"]], False) == [
        ("the dog have see cat .", "the dog has seen the cat ."),
        ("the dog have see cat .", "dog have see cat ."),
        ("dog", "the dog"),
    ]


def test_an_interrupted_run_ends_with_the_same_bfloat16_model(monkeypatch, capfd):
    original = load_file(save_model(Path("t5"), "t5") / "model.safetensors")
    assert finetune("--output whole") == 0
    step, steps = torch.optim.AdamW.step, []

    def interrupted_once(self):
        steps.append(self)
        if len(steps) == 4:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(torch.optim.AdamW, "step", interrupted_once)
    assert [finetune("--output resumed --save-interval 2") for _ in range(3)] == [130, 0, 0]
    assert len(steps) == 6
    whole, resumed = (load_file(f"{name}/model.safetensors") for name in ("whole", "resumed"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert {tensor.dtype for tensor in whole.values()} == {torch.bfloat16}
    same = {name for name in whole if whole[name].equal(original[name].bfloat16())}
    assert "shared.weight" in same
    assert not [name for name in same if "DenseReluDense" in name]
    assert load("whole", "copy").generate(["dog"]).texts == load("whole").generate(["dog"]).texts
    assert finetune("--output whole --epochs 3") == 1
    assert "another --epochs" in capfd.readouterr().err

    Path("spec-drafter").write_text('#!/bin/sh\necho "$SOURCE_PREFIX" "$@"\n')
    Path("spec-drafter").chmod(0o755)
    given = run_script("sweep_gec.sh", "a.m2", "evaluate.verifier=whole", programs=Path.cwd())
    assert given.stdout.startswith("the sweep ")
    assert " evaluate.source_prefix=${oc.env:SOURCE_PREFIX} " in given.stdout


@pytest.mark.parametrize(
    ("flags", "refusal"),
    [
        ("--parallel source a.m2", "source has 2 lines, but a.m2 has 7"),
        ("--parallel source", "name its reference files"),
        ("--m2 source", "source, line 1: expected an M2 line"),
        ("--epochs 0", "--epochs must be above 0"),
        ("--output .", "already exists"),
    ],
)
def test_mistakes_are_refused_before_any_work(capfd, flags, refusal):
    assert finetune(f"--output new {flags}") == 1
    assert refusal in capfd.readouterr().err
    assert not Path("new").exists()


def test_the_t5_recipe_learns_no_validation_or_test_line():
    held_out = "multi30k/valid multi30k/test2016 news/newstest2014 tatoeba/valid tatoeba/test"
    news = [f"news line {number}" for number in range(1, 22)]
    texts = {name: [name] for name in held_out.split()} | {"news/mono": news}
    texts |= {
        f"{name}/train": [name, *held_out.split()] for name in ("multi30k", "news", "tatoeba")
    }
    for name, lines in texts.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(f"{name}.en").write_text("\n".join(lines))
    Path("work/done").mkdir(parents=True)
    for step in ("distill", "drafter-1x8x8"):
        Path("work/done", step).touch()
    run_script("train_t5_drafter.sh", ".", "work", SIZES="1x8x8")
    repeats = ["multi30k"] * 2
    assert lines_of(Path("work/valid.en")) == ["multi30k/valid", news.pop(19)]
    assert lines_of(Path("work/train.en")) == ["multi30k", "news", *news, "tatoeba", *repeats]
    Path("work/done/text").unlink()
    run_script(
        "train_t5_drafter.sh", ".", "work", SIZES="1x8x8", TRAIN_LINES="3", CAPTION_REPEATS="1"
    )
    assert lines_of(Path("work/train.en")) == ["multi30k", "news", news[0]]


@pytest.mark.parametrize(
    ("variables", "refusal"),
    [({"SIZES": "2x256"}, "SIZES: 2x256"), ({"START": "."}, "one size"), ({"CORES": "0"}, "CORES")],
)
def test_the_t5_recipe_refuses_a_mistake_before_it_starts(variables, refusal):
    assert refusal in run_script("train_t5_drafter.sh", ".", "work", code=2, **variables).stderr
    assert not Path("work").exists()


def test_the_t5_recipe_leaves_no_shard_running_when_another_fails():
    Path("work/done").mkdir(parents=True)
    Path("work/done/text").touch()
    failing_first = (
        '#!/bin/sh\ncase "$*" in *"--shard-id 0") exit 1;; esac\nsleep 3; touch outlived'
    )
    Path("spec-drafter").write_text(failing_first)
    Path("spec-drafter").chmod(0o755)
    # This returns only when every process that holds the script's output has ended.
    run_script("train_t5_drafter.sh", ".", "work", programs=Path.cwd(), code=1)
    assert not Path("work/outlived").exists()
    assert not Path("work/done/distill").exists()
