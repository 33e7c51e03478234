"""How a network runs fast on each device."""

import re
from typing import Any, TypeVar

import torch
from torch import Tensor

from spec_drafter.backends import cpu, small
from spec_drafter.errors import SpecDrafterError
from spec_drafter.nn.transformer import EncoderDecoder

ModuleT = TypeVar("ModuleT", bound=EncoderDecoder[Any])


def select_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise SpecDrafterError(f"--device must be cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SpecDrafterError(
            f"--device {name}: PyTorch {torch.__version__} finds {torch.cuda.device_count()} GPUs"
        )
    return device


def prepare(
    network: ModuleT, device: torch.device, dtype: torch.dtype, batch_size: int | None = None
) -> ModuleT:
    """Ready `network` for decoding, in place. It can no longer be trained or saved."""
    network.to(device, dtype).eval()
    if device.type == "cpu" and dtype == torch.float32:
        if batch_size == 1 and small.suits(network):
            small.install_graphs(network)
        else:
            cpu.pack_weights(network)
    return network


def argmax(logits: Tensor) -> Tensor:
    """The best token along the last dimension; of equal ones, the first."""
    if logits.is_cpu and logits.dtype == torch.float32:
        return cpu.argmax(logits)
    return logits.argmax(-1)
