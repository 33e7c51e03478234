"""ONNX Runtime on a CPU, which takes Python out of a network's step."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, cast

import onnx
import onnxruntime
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from spec_drafter.backends import screening
from spec_drafter.backends.base import Backend, FunctionT, ModuleT
from spec_drafter.backends.linear import RoughLinear, replace_linears
from spec_drafter.backends.tracing import cached_graph
from spec_drafter.nn.trees import leaves, map_leaves


@dataclass(frozen=True)
class OnnxBackend(Backend):
    _threads: int = field(default_factory=torch.get_num_threads)
    _openmp: Any = field(default_factory=lambda: ThreadpoolController().select(user_api="openmp"))

    @contextmanager
    def iterating(self) -> Iterator[None]:
        """PyTorch keeps to this thread. Its idle ones would spin on the cores that graphs need."""
        before, libraries = torch.get_num_threads(), self._openmp.lib_controllers
        for library in libraries:
            library.set_num_threads(1)
        try:
            yield
        finally:
            for library in libraries:
                library.set_num_threads(before)

    def compile(self, function: FunctionT, owner: nn.Module, name: str) -> FunctionT:
        return cast(FunctionT, _Graph(function, owner, name, self._threads))

    def prepare_roughly(self, drafter: ModuleT) -> ModuleT:
        replace_linears(drafter.to(self.dtype), RoughLinear.if_possible)
        return self.prepare(drafter)

    def screens(self, output_layer: nn.Module) -> bool:
        least = screening.MIN_SCREENED_WEIGHTS
        return isinstance(output_layer, nn.Linear) and output_layer.weight.numel() >= least

    def _packs_weights(self) -> bool:
        return False  # the runtime packs them its own way


class _Graph:
    """Traced at its first call. It then lets go of the network, whose weights it has packed."""

    def __init__(
        self, function: Callable[..., Any], owner: nn.Module, name: str, threads: int
    ) -> None:
        self._threads = threads
        self._untraced: tuple[Callable[..., Any], nn.Module, str] | None = (function, owner, name)
        self._lock = threading.Lock()
        self._local = threading.local()

    def __call__(self, *inputs: Any) -> Any:
        if (binding := getattr(self._local, "binding", None)) is None:
            with self._lock:
                if self._untraced is not None:
                    self._load(*self._untraced, inputs)
                    self._untraced = None
            binding = self._local.binding = _Binding(self._session, self._tables)
        outputs = iter(binding.run(leaves(inputs)))
        return map_leaves(lambda _: next(outputs), self._output_tree)

    def _load(self, function: Callable[..., Any], owner: nn.Module, name: str, inputs: Any) -> None:
        weights: dict[str, Tensor] = dict(chain(owner.named_parameters(), owner.named_buffers()))
        model = cached_graph(function, name, inputs, weights)
        self._output_tree = map_leaves(lambda _: None, function(*map_leaves(torch.clone, inputs)))
        self._tables, constants = _adopt_weights(model.graph, weights)

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = self._threads
        settings.log_severity_level = 3
        settings.enable_mem_pattern = False  # shapes change from call to call
        # Graphs take turns, and each has its own threads: idle ones must not spin.
        settings.add_session_config_entry("session.force_spinning_stop", "1")
        arrays = [tensor.detach().contiguous().numpy() for tensor in constants.values()]
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays]
        settings.add_external_initializers(list(constants), values)
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(),
            settings,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["MatMulScaleFusion"],  # it would cancel the scales in attention
        )


def _adopt_weights(
    graph: onnx.GraphProto, weights: dict[str, Tensor]
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Lookup tables stay inputs, so that graphs share them. Other weights become constants."""
    tables, constants = {}, {}
    for node in graph.node:
        for place, name in enumerate(node.input):
            if name in weights and node.op_type == "Gather" and place == 0:
                tables[name] = weights[name].detach().contiguous()
            elif name in weights:
                node.input[place] = f"constant:{name}"
                constants[f"constant:{name}"] = weights[name]
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    for name, tensor in constants.items():
        stub = graph.initializer.add(name=name, dims=tensor.shape)
        stub.data_type = types[name.removeprefix("constant:")]
        stub.data_location = onnx.TensorProto.EXTERNAL
        stub.external_data.add(key="location", value="memory")
    kept = [value for value in graph.input if value.name in tables or value.name not in weights]
    del graph.input[:]
    graph.input.extend(kept)
    return tables, constants


class _Binding:
    """One thread's view of a graph. It reads and writes the tensors' own memory."""

    def __init__(self, session: onnxruntime.InferenceSession, tables: dict[str, Tensor]) -> None:
        self._session = session
        self._io = session.io_binding()
        outputs = [output.name for output in session.get_outputs()]
        self._results = [name for name in outputs if name.startswith("output")]
        self._written = set(outputs) - set(self._results)
        used = [value.name for value in session.get_inputs() if value.name not in tables]
        self._inputs = [(name, int(name.removeprefix("input"))) for name in used]
        self._bound: dict[str, Tensor] = {}
        for name in self._results:
            self._io.bind_output(name)  # first, so that they come first among the outputs
        for name, table in tables.items():
            self._bind(name, table)

    def _bind(self, name: str, tensor: Tensor) -> None:
        self._bound[name] = dense = tensor.contiguous()
        self._io.bind_cpu_input(name, array := dense.numpy())
        if f"new_{name}" in self._written:  # given one buffer for both, ScatterND copies nothing
            assert dense is tensor
            self._io.bind_output(
                f"new_{name}", "cpu", 0, array.dtype, array.shape, dense.data_ptr()
            )

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        for name, number in self._inputs:
            if self._bound.get(name) is not inputs[number]:
                self._bind(name, inputs[number])
        for name in self._results:
            self._io.bind_output(name)  # or it would reuse the last call's buffer
        self._session.run_with_iobinding(self._io)
        results = self._io.get_outputs_as_ortvaluevector()
        return [torch.from_numpy(results[i].numpy()) for i in range(len(self._results))]
