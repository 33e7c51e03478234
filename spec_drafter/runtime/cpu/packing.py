"""Weights in the layout that the kernels read, which native/kernels.h describes.

A step's time goes into reading weights, so a matrix that is not rounded is kept in the narrowest
type that holds it. Many checkpoints that are stored as float32 hold only 16-bit values.
"""

import numpy as np

from spec_drafter.io.arrays import Arrays, aligned_zeros
from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.fitting import Columns, pack_rounded

LAYOUT_VERSION = 7  # Packed models in the cache folder are keyed by it.

_PANEL = 16  # outputs
_STRIP = 2 * _PANEL
_ROWS_AT_ONCE = 32 * _STRIP  # A copy of a whole embedding table could take gigabytes.
_BFLOAT16 = np.dtype(np.uint16)  # NumPy has no bfloat16, so these are its bits.
_CHUNK = 16  # inputs
_STRIPES = 4
# For each type: the kernels' name, and the inputs that share a lane.
_LAYOUTS = {
    np.dtype(np.float32): (_native.Type.float32, 1),
    np.dtype(np.float16): (_native.Type.float16, 1),
    _BFLOAT16: (_native.Type.bfloat16, 2),
}


def pack_exactly(weight: np.ndarray, layout: _native.Layout = _native.Layout.striped) -> Arrays:
    """Pack `weight` [outputs, inputs], of 32 or 16 bits, without changing a value."""
    weight = np.ascontiguousarray(weight)
    dtype = _narrowest(weight)
    if layout == _native.Layout.by_input:
        panels = _by_input(weight, dtype)
    else:
        panels = _in_panels(weight, dtype, _STRIPES if layout == _native.Layout.striped else 1)
    return {
        "panels": panels,
        "shape": np.array(weight.shape),
        "type": np.array([_LAYOUTS[dtype][0].value]),
        "layout": np.array([layout.value]),
    }


def in_16_bits(weight: np.ndarray) -> np.ndarray:
    """Weights that need float32 become the bits of the nearest bfloat16, if all are finite."""
    weight = np.ascontiguousarray(weight)
    if _narrowest(weight) != np.float32 or not np.isfinite(weight).all():
        return weight
    return ((weight.view(np.uint32) + 0x8000) >> 16).astype(_BFLOAT16)


def pack_in_int8(weight: np.ndarray, inputs: Columns | None = None) -> Arrays:
    """Pack `weight` rounded to int8, and fitted to its typical `inputs` if those are known."""
    return pack_rounded(open_matrix(pack_exactly(weight)), _native.Type.int8, inputs)


def open_matrix(parts: Arrays, bias: np.ndarray | None = None) -> _native.Matrix:
    """The kernels' matrix over what `pack_exactly` or `pack_rounded` gave."""
    outputs, inputs = parts["shape"].tolist()
    if "offsets" in parts and parts["offsets"].any():
        bias = parts["offsets"] if bias is None else parts["offsets"] + bias
    kind = _native.Type(parts["type"].item())
    fit, scales = parts.get("fit"), parts.get("scales")
    layout = _native.Layout(parts["layout"].item())
    return _native.Matrix(kind, outputs, inputs, parts["panels"], bias, fit, scales, layout)


def _pieces(weight: np.ndarray) -> list[np.ndarray]:
    return np.split(weight, range(_ROWS_AT_ONCE, len(weight), _ROWS_AT_ONCE))


def _narrowest(weight: np.ndarray) -> np.dtype:
    if weight.dtype != np.float32:
        return weight.dtype
    bits = np.bitwise_or.reduce(weight.view(np.uint32), axis=None)
    if not bits & 0xFFFF:
        return _BFLOAT16
    # A float16 leaves the last 13 bits empty, which is far quicker to test than the conversion.
    with np.errstate(over="ignore"):
        is_half = not bits & 0x1FFF and all(
            np.isfinite(piece).all() and (piece.astype(np.float16) == piece).all()
            for piece in _pieces(weight)
        )
    return np.dtype(np.float16) if is_half else weight.dtype


def _narrowed(piece: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype == _BFLOAT16 != piece.dtype:
        return (piece.view(np.uint32) >> 16).astype(_BFLOAT16)
    return piece.astype(dtype, copy=False)


def _by_input(weight: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """[outputs, inputs] -> [inputs, outputs], padded with zeros."""
    outputs, inputs = weight.shape
    packed = aligned_zeros((inputs, outputs + -outputs % _STRIP), dtype)
    for first in range(0, outputs, _STRIP):  # A transposition is quickest in narrow pieces.
        piece = _narrowed(weight[first : first + _STRIP], dtype)
        packed[:, first : first + len(piece)] = piece.T
    return packed


def _in_panels(weight: np.ndarray, dtype: np.dtype, stripes: int) -> np.ndarray:
    """[outputs, inputs] -> [stripes, panels, chunks, groups, 16 outputs, group], zero-padded."""
    _, group = _LAYOUTS[dtype]
    outputs, inputs = (
        n + -n % step for n, step in zip(weight.shape, (_STRIP, _CHUNK), strict=True)
    )
    chunks, groups = inputs // _CHUNK, _CHUNK // group // stripes
    panels = aligned_zeros((stripes, outputs // _PANEL, chunks, groups, _PANEL, group), dtype)
    for index, piece in enumerate(_pieces(weight)):
        padding = [(0, -len(piece) % _STRIP), (0, inputs - piece.shape[1])]
        padded = np.pad(_narrowed(piece, dtype), padding)
        split = padded.reshape(-1, _PANEL, chunks, stripes, groups, group)
        first = index * _ROWS_AT_ONCE // _PANEL
        panels[:, first : first + len(split)] = split.transpose(3, 0, 2, 4, 1, 5)
    return panels
