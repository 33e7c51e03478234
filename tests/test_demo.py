import shutil

import torch

from spec_drafter import demo
from spec_drafter.loading.names import open_checkpoint

BLOCK_DRAFTER = demo.FOLDER / "drafter.pt"


def test_check_passes_and_shows_a_refusal(cli):
    code, out, _ = cli("demo", "--check")
    assert (code, out.count("ok: ")) == (0, 3)
    assert "example, line 2" in out


def test_check_fails_on_another_output(cli, tmp_path, monkeypatch):
    shutil.copy(demo.FOLDER / "examples.en", tmp_path)
    stored = (demo.FOLDER / "expected.de").read_bytes()
    (tmp_path / "expected.de").write_bytes(stored.replace(b"\n", b"\nFalsch ", 1))
    monkeypatch.setattr(demo, "FOLDER", tmp_path)
    code, _, err = cli("demo", "--check")
    assert code == 1
    assert "expected.de, line 2" in err


def test_the_trace_spells_the_translation_iteration_by_iteration(cli):
    code, out, _ = cli("demo", "I would like to drink a cup of tea.")
    _, _, _, translation, trace = out.splitlines()[:5]
    symbols = trace.translate(str.maketrans("", "", "[]| ")).removesuffix("</s>")
    assert (code, symbols.replace("▁", " ").strip()) == (0, translation)
    assert f"Avg decoding iteration: {trace.count('|') + 1}.0" in out
    assert "Speed-up" in out


def test_the_block_drafter_gives_the_stored_output_too(cli, monkeypatch):
    monkeypatch.setattr(demo, "DRAFTER", BLOCK_DRAFTER)
    assert cli("demo", "--check")[0] == 0


def test_the_bundle_is_small_and_names_no_paths():
    files = [path.read_bytes() for path in demo.FOLDER.iterdir() if path.is_file()]
    assert sum(map(len, files)) <= 16_000_000  # without the attached drafter
    assert sum(path.stat().st_size for path in demo.DRAFTER.iterdir()) <= 6_000_000
    for path in (demo.VERIFIER, demo.DRAFTER, BLOCK_DRAFTER):
        checkpoint = open_checkpoint(path)
        weights = [tensor for name, tensor in checkpoint.weights.items() if name != "shortlist"]
        assert {tensor.dtype for tensor in weights} == {torch.float16}
        assert not [value for value in checkpoint.settings.values() if "/" in str(value)]
