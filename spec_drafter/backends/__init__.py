"""How a network runs fast on each device."""

import re

import torch
from torch import Tensor

from spec_drafter.backends.base import Backend
from spec_drafter.backends.static import StaticBackend
from spec_drafter.errors import SpecDrafterError
from spec_drafter.options import Options


def select_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise SpecDrafterError(f"--device must be cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise SpecDrafterError(
            f"--device {name}: PyTorch {torch.__version__} finds {torch.cuda.device_count()} GPUs"
        )
    return device


def select_backend(options: Options) -> Backend:
    """The one that `--backend` names, or else the fastest for the device and precision."""
    device, int8 = select_device(options.device), options.dtype == "int8"
    dtype = torch.float32 if int8 else getattr(torch, options.dtype)
    if int8 and device.type != "cpu":
        raise SpecDrafterError("--dtype int8 is for a CPU; on a GPU, use float16 or bfloat16")
    if options.threads is not None:
        torch.set_num_threads(options.threads)
    suits_onnx = device.type == "cpu" and dtype == torch.float32
    name = options.backend or (
        "onnx" if suits_onnx else "torch" if device.type == "cpu" else "static"
    )
    if name == "onnx":
        if not suits_onnx:
            raise SpecDrafterError("--backend onnx runs float32 and int8 on a CPU")
        from spec_drafter.backends.onnx_runtime import OnnxBackend

        return OnnxBackend(device, dtype, int8)
    return (StaticBackend if name == "static" else Backend)(device, dtype, int8)


def argmax(logits: Tensor) -> Tensor:
    """The best token along the last dimension; of equal ones, the first."""
    if logits.is_cpu and logits.dtype == torch.float32:
        return torch.from_numpy(logits.numpy().argmax(-1))  # vectorised, unlike PyTorch's
    return logits.argmax(-1)


def count_true(mask: Tensor) -> Tensor:
    """Along the last dimension."""
    if mask.is_cpu:  # PyTorch's sum would first copy all of it to int64
        return torch.from_numpy(mask.numpy().sum(-1, dtype="int32"))
    return mask.sum(-1)
