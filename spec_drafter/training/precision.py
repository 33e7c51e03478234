"""Mixed precision on a CPU, which fairseq's `--amp` does not cover."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def has_bfloat16_instructions() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def cpu_mixed_precision() -> Iterator[None]:
    """Matrix products in bfloat16, unless the processor would emulate it, which is slower.

    It must not span an optimizer step: autocast would go on using its casts of the old weights.
    """
    if not has_bfloat16_instructions():
        yield
        return
    # The fused kernel's bfloat16 backward pass takes as long as all the rest of a step.
    with torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
        yield
