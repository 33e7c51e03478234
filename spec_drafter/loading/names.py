"""What a user's name for a model refers to."""

import re
from pathlib import Path

from spec_drafter.errors import SpecDrafterError
from spec_drafter.loading.checkpoint import read_checkpoint
from spec_drafter.loading.fairseq_models import load_fairseq_model
from spec_drafter.loading.hf_models import load_hf_model
from spec_drafter.loading.model import Model
from spec_drafter.options import Options, StrPath

_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*(?<!\.pt)")


def is_checkpoint(name: StrPath) -> bool:
    """Whether to read `name` as a fairseq file. A mistyped path must not become a download."""
    path = Path(name)
    if path.exists():
        return not path.is_dir()
    return not (isinstance(name, str) and _HUB_NAME.fullmatch(name))


def load_model(name: StrPath, options: Options) -> Model:
    if is_checkpoint(name):
        return load_fairseq_model(read_checkpoint(name), options)
    if Path(name).is_dir() and not Path(name, "config.json").exists():
        raise SpecDrafterError(f"{name}: a folder without config.json; name the checkpoint in it")
    return load_hf_model(str(name), options)
