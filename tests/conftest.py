import pytest
import torch
from hypothesis import settings

from tests.support import REFERENCE

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the models are too small to gain from more


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def data_bin(tmp_path_factory):
    """The toy corpus, binarised with the reference checkpoints' joined dictionary."""
    from tests.fairseq_tools import preprocess

    dictionary = REFERENCE / "data-bin/dict.en.txt"
    return preprocess(
        tmp_path_factory.mktemp("joined"), f"--srcdict {dictionary} --joined-dictionary"
    )


@pytest.fixture
def cli(capfd):
    """Runs `spec-drafter` in this process. Returns the exit code, stdout and stderr."""
    from spec_drafter.cli import main

    def run(*args):
        capfd.readouterr()
        code = main([str(arg) for arg in args])
        return code, *capfd.readouterr()

    return run
