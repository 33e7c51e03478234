"""The errors that a user can mend."""

import importlib
from types import ModuleType


class SpecDrafterError(Exception):
    """A bad file, line or setting. The message is one line that says where and why."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SpecDrafterError(
            f'{error}; in the spec-drafter checkout, run: pip install ".[{extra}]"'
        ) from error
