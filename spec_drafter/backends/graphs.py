"""A function of tensors as an ONNX Runtime graph, traced from its PyTorch definition."""

import io
import warnings
from collections.abc import Callable, Sequence

import onnxruntime
import torch
from torch import Tensor, nn

Function = Callable[..., tuple[Tensor, ...]]


class _Traceable(nn.Module):
    def __init__(self, owner: nn.Module, function: Function) -> None:
        super().__init__()
        self.owner = owner  # so that the exporter finds the weights
        self.function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.function(*inputs)


class Graph:
    def __init__(
        self, owner: nn.Module, function: Function, examples: Sequence[tuple[Tensor, int | None]]
    ) -> None:
        """`examples` has a value for each input, and the axis whose length varies, if any."""
        names = [f"input{i}" for i in range(len(examples))]
        axes = (axis for _, axis in examples)
        varying = {n: {a: n} for n, a in zip(names, axes, strict=True) if a is not None}
        model = io.BytesIO()
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                _Traceable(owner, function).eval(),
                tuple(value for value, _ in examples),
                model,  # type: ignore[arg-type]
                input_names=names,
                dynamic_axes=varying,
                opset_version=20,
                dynamo=False,  # the tracing exporter starts in a fraction of the time
            )
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        # Graphs take turns, and each has its own threads: idle ones must not spin.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        settings.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            model.getvalue(), settings, providers=["CPUExecutionProvider"]
        )
        self._used = {arg.name: names.index(arg.name) for arg in self._session.get_inputs()}

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        feed = {name: inputs[i].contiguous().numpy() for name, i in self._used.items()}
        return [torch.from_numpy(output) for output in self._session.run(None, feed)]
