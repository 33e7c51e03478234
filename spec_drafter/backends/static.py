"""Static shapes, and on a GPU a CUDA graph for each. **The capture has not run on a GPU.**"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from spec_drafter.backends.base import Backend, FunctionT
from spec_drafter.nn.trees import leaves, map_leaves

logger = logging.getLogger(__name__)

MAX_GRAPHS = 32  # for each function; each graph holds a copy of its inputs
_SHORTEST_SOURCE = 32  # few buckets, as there is a graph for each with each size of cache
_CAPTURE_LOCK = threading.Lock()  # a process can capture one graph at a time
_IS_INSIDE = ContextVar("is_inside", default=False)  # another function, whose graph takes this in


def _power_of_two(count: int) -> int:
    return 1 << (count - 1).bit_length()


@dataclass(frozen=True)
class StaticBackend(Backend):
    _functions: "list[Bucketed]" = field(default_factory=list)
    fuses: ClassVar[bool] = True

    def compile(self, function: FunctionT, owner: nn.Module, name: str) -> FunctionT:
        self._functions.append(bucketed := Bucketed(function))
        return cast(FunctionT, bucketed)

    def captures(self) -> int:
        return sum(function.made for function in self._functions)

    def release(self) -> None:
        for function in self._functions:
            function.clear()

    def padded_length(self, length: int) -> int:
        return _power_of_two(max(length, _SHORTEST_SOURCE))

    def padded_draft(self, size: int) -> int:
        return _power_of_two(size) if size else 0


class Bucketed:
    """Runs a function on fixed buffers, of which it keeps those that were used last."""

    def __init__(self, function: Callable[..., Any], limit: int = MAX_GRAPHS) -> None:
        self._function = function
        self._limit = limit
        self._lock = threading.Lock()
        self._captures = True
        self.made = 0
        self.graphs: OrderedDict[tuple[Any, ...], _Graph] = OrderedDict()

    def __call__(self, *inputs: Any) -> Any:
        if _IS_INSIDE.get():
            return self._function(*inputs)
        tensors = leaves(inputs)
        rows = _power_of_two(len(tensors[0]))
        shapes = (rows, *(tensor.shape[1:] for tensor in tensors))
        with self._lock:
            if shapes not in self.graphs:
                if len(self.graphs) == self._limit:
                    self.graphs.popitem(last=False)
                self.graphs[shapes] = self._new_graph(inputs, rows)
                self.made += 1
            self.graphs.move_to_end(shapes)
            return self.graphs[shapes].run(tensors)

    def clear(self) -> None:
        with self._lock:
            self.graphs.clear()

    def _new_graph(self, inputs: Any, rows: int) -> "_Graph":
        graph = _Graph(self._function, inputs, rows)
        try:
            if self._captures:
                graph.capture()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            logger.warning(f"warning: no CUDA graph could be captured ({cause}); running eagerly")
            self._captures = False
        return graph


class _Writes(TorchFunctionMode):
    """Notes which tensors a function writes."""

    def __init__(self) -> None:
        super().__init__()
        self.tensors: set[Tensor] = set()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is Tensor.index_put_:
            self.tensors.add(args[0])
        return function(*args, **kwargs or {})


class _Graph:
    def __init__(self, function: Callable[..., Any], inputs: Any, rows: int) -> None:
        # Spare rows start as copies of a real one, and so always hold valid tokens and positions.
        fixed = map_leaves(lambda tensor: tensor[:1].repeat_interleave(rows, dim=0), inputs)
        self._buffers = leaves(fixed)
        self._function, self._fixed = function, fixed
        with _Writes() as writes:
            self._outputs = self._call()
        self._written = [i for i, buffer in enumerate(self._buffers) if buffer in writes.tensors]
        self._cuda_graph: torch.cuda.CUDAGraph | None = None

    def _call(self) -> Any:
        outside = _IS_INSIDE.set(True)
        try:
            return self._function(*self._fixed)
        finally:
            _IS_INSIDE.reset(outside)

    def capture(self) -> None:
        if not self._buffers[0].is_cuda:
            return
        graph = torch.cuda.CUDAGraph()
        with (
            _CAPTURE_LOCK,
            torch.cuda.device(self._buffers[0].device),
            torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
        ):
            self._outputs = self._call()
        self._cuda_graph = graph

    def run(self, tensors: list[Tensor]) -> Any:
        rows = len(tensors[0])
        buffers = [buffer[:rows] for buffer in self._buffers]
        torch._foreach_copy_(buffers, tensors)
        if self._cuda_graph is None:
            self._outputs = self._call()
        else:
            self._cuda_graph.replay()
        if self._written:
            written = self._written
            torch._foreach_copy_([tensors[i] for i in written], [buffers[i] for i in written])
        return map_leaves(lambda output: output[:rows].clone(), self._outputs)
