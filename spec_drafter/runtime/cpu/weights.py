"""A network's packed weights, from the cache folder if they are there."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from spec_drafter.io.arrays import Arrays, release_pages
from spec_drafter.loading.cache import cached_arrays
from spec_drafter.loading.lazy import follows_relu, is_matrix
from spec_drafter.loading.memory import release_freed_memory
from spec_drafter.loading.model import Markers, Network
from spec_drafter.nn.config import StackConfig
from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.fitting import Columns
from spec_drafter.runtime.cpu.packing import (
    LAYOUT_VERSION,
    in_16_bits,
    open_matrix,
    pack_exactly,
    pack_in_int8,
)

_PART = "/"  # It separates a matrix's name from that of one of its arrays.
_EMBEDDINGS, _OUTPUT_LAYER = "embed_tokens.weight", "output_projection.weight"


class _Rounding(NamedTuple):
    exact: tuple[str, ...]  # The ends of the names of the matrices that are not rounded.
    inputs: Mapping[str, Columns]  # By layer, where they are known.


class PackedWeights:
    """A network's weights as the kernels read them, under their names in its PyTorch module."""

    def __init__(
        self,
        network: Network[Any],
        int8: bool,
        rewrite: Callable[[Arrays], Arrays] | None = None,
        measure: Callable[["PackedWeights"], Mapping[str, Columns]] | None = None,
        markers: Markers | None = None,
    ) -> None:
        """`rewrite` turns the module's arrays into those that decoding needs.

        A verifier gives `measure`, which finds the typical inputs of its layers. In int8, they are
        then rounded a second time, to fit those. Its output layer stays exact, and rounds itself.
        `markers` are for the made-up text on which all rounding is fitted.
        """
        exact = (_EMBEDDINGS, _OUTPUT_LAYER) if measure else (_EMBEDDINGS,)

        def pack(inputs: Mapping[str, Columns]) -> Arrays:
            rounding = _Rounding(exact, inputs) if int8 else None
            packed: Arrays = {}
            for arrays in network.arrays_in_turn(int8):
                packed |= _pack_all(
                    arrays if rewrite is None else rewrite(arrays), network.config, rounding
                )
            return packed

        def pack_to_fit() -> Arrays:
            if not int8 or measure is None:
                return pack({})
            self._open(pack({}))
            inputs = measure(self)
            self._open({})
            return pack(inputs)

        self.is_int8, self.markers = int8, markers
        self._replaced: Mapping[str, _native.Matrix] = {}
        self._key = network.identity and [LAYOUT_VERSION, network.identity, int8, int8 and markers]
        self._open(cached_arrays("weights", self._key, pack_to_fit))

    def _open(self, arrays: Arrays) -> None:
        self._arrays, self._matrices = arrays, split_parts(arrays)
        # Tied weights share their memory.
        self.nbytes = sum({array.ctypes.data: array.nbytes for array in arrays.values()}.values())

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def matrix(self, name: str) -> _native.Matrix:
        if name in self._replaced:
            return self._replaced[name]
        return open_matrix(self._matrices[f"{name}.weight"], self.bias(name))

    def bias(self, name: str) -> np.ndarray | None:
        return self._arrays.get(f"{name}.bias")

    def layer_matrices(self) -> dict[str, _native.Matrix]:
        """All but the embeddings and the output layer, by their names."""
        names = (name.removesuffix(".weight") for name in self._matrices if ".layers." in name)
        return {name: self.matrix(name) for name in names}

    def step_matrices(self) -> dict[str, _native.Matrix]:
        """Those of the layers that every token of an output goes through."""
        return {
            name: matrix
            for name, matrix in self.layer_matrices().items()
            if name.startswith("decoder.") and not name.endswith("encoder_attn.kv_proj")
        }

    def with_matrices(self, matrices: Mapping[str, _native.Matrix]) -> "PackedWeights":
        changed = copy.copy(self)
        changed._replaced = matrices
        return changed

    def derived(self, kind: str, build: Callable[[], Arrays]) -> Arrays:
        """What `build` makes from these weights. It has an entry of its own in the cache folder."""

        def build_and_release() -> Arrays:
            arrays = build()
            self.release()
            return arrays

        key = self._key and [kind, self.markers, *self._key]
        return cached_arrays(kind, key, build_and_release)

    def release(self) -> None:
        """After a pass over all the weights. Decoding reads only a few rows of some matrices."""
        release_pages(self._arrays)
        release_freed_memory()

    def norm(self, name: str, config: StackConfig) -> _native.Norm:
        weight, bias = self._arrays[f"{name}.weight"], self._arrays.get(f"{name}.bias")
        return _native.Norm(len(weight), weight, bias, config.norm_epsilon, config.rms_norm)


def join_parts(matrices: Mapping[str, Arrays]) -> Arrays:
    """The arrays of several packed matrices, as one flat mapping."""
    return {
        f"{name}{_PART}{part}": array
        for name, parts in matrices.items()
        for part, array in parts.items()
    }


def split_parts(arrays: Arrays) -> dict[str, Arrays]:
    """The opposite of `join_parts`. It leaves out the arrays that are no part of a matrix."""
    matrices: dict[str, Arrays] = defaultdict(dict)
    for name, array in arrays.items():
        if _PART in name:
            matrix, _, part = name.partition(_PART)
            matrices[matrix][part] = array
    return matrices


def _pack_all(arrays: Arrays, config: Any, rounding: _Rounding | None) -> Arrays:
    multiplied = {a.ctypes.data for name, a in arrays.items() if not name.endswith(_EMBEDDINGS)}

    def pack(name: str, array: np.ndarray, is_rounded: bool) -> Arrays:
        if follows_relu(name, config):
            return pack_exactly(in_16_bits(array) if is_rounded else array, _native.Layout.by_input)
        if rounding and is_rounded:
            return pack_in_int8(array, rounding.inputs.get(name.removesuffix(".weight")))
        if array.ctypes.data in multiplied:
            return pack_exactly(array)
        return pack_exactly(array, _native.Layout.table)

    packed: Arrays = {}
    done: dict[tuple[int, bool], Arrays] = {}  # Tied embeddings are packed once.
    for name, array in arrays.items():
        if not is_matrix(name, array.shape):
            packed[name] = array
            continue
        is_rounded = rounding is not None and not name.endswith(rounding.exact)
        if (key := (array.ctypes.data, is_rounded)) not in done:
            done[key] = pack(name, array, is_rounded)
        packed |= join_parts({name: done[key]})
    return packed
