"""The kernels trust their sizes and indices, so a wrong one must be refused before they see it."""

import gc

import numpy as np
import pytest

from spec_drafter.io.arrays import aligned_zeros
from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu._native import Batch, Cache, Norm
from spec_drafter.runtime.cpu.packing import open_matrix, pack_exactly, pack_in_int8

WIDTH = 6


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def read_only(array):
    array.flags.writeable = False
    return array


def shifted(array, offset):
    """A copy that starts `offset` bytes after a cache line does."""
    room = aligned_zeros((array.nbytes + offset,), np.dtype(np.uint8))
    room[offset:] = array.view(np.uint8).ravel()
    return room[offset:].view(array.dtype).reshape(array.shape)


def matrix(outputs=5, inputs=WIDTH, bias=None, pack=pack_exactly, **changes):
    """`changes` alter its packed arrays, as a wrong file would."""
    parts = pack(np.random.default_rng(0).standard_normal((outputs, inputs), np.float32))
    return open_matrix(
        parts | {name: change(parts[name]) for name, change in changes.items()}, bias
    )


def screen(**changes):
    parts = {"exact": matrix(), "copy": matrix(pack=pack_in_int8), "bounds": ones(2, 5)} | changes
    return _native.Screen(*parts.values(), ones(3))


def branch(projected, hidden, norm=WIDTH, inputs=WIDTH, outputs=WIDTH):
    return Norm(norm), matrix(projected, inputs), matrix(outputs, hidden)


def layer(**changes):
    settings = {
        "width": WIDTH,
        "depth": 0,
        "heads": 2,
        "scale": 1.0,
        "self_attention": branch(12, 4),
        "cross_attention": branch(4, 4),
        "feed_forward": branch(7, 7),
        "activation": _native.Activation.relu,
        "pre_norm": True,
        "relative_bias": ones(2, 3),
    }
    return _native.Layer(**settings | changes)


def store(keys_values, depth=0, heads=2, cache=None):
    """Returns the cache, with three places."""
    cache = cache or Cache()
    Batch([(cache, 0, 3, None, None)]).store(depth, heads, keys_values)
    return cache


def batch(start=1, rows=2, paths=None, causal=True, **changes):
    caches = {"cache": Cache(), "source": store(ones(3, 8))} | changes
    return Batch([(caches["cache"], start, rows, caches["source"], paths)], causal)


BAD_ROWS = {
    "float64": ones(2, WIDTH, dtype=np.float64),
    "integers": ones(2, WIDTH, dtype=np.int32),
    "the other byte order": ones(2, WIDTH, dtype=np.dtype(np.float32).newbyteorder()),
    "one axis": ones(WIDTH),
    "three axes": ones(2, WIDTH, 1),
    "no columns": ones(2, 0),
    "every other column": ones(2, 2 * WIDTH)[:, ::2],
    "columns in reverse": ones(2, WIDTH)[:, ::-1],
    "rows in reverse": ones(2, WIDTH)[::-1],
    "one row repeated": np.broadcast_to(ones(WIDTH), (2, WIDTH)),
    "transposed": ones(WIDTH, 2).T,
    "misaligned": shifted(ones(2, WIDTH), 1),
}
READERS = {
    "multiply": lambda x: matrix().multiply(x),
    "multiply from": lambda x: matrix().multiply_into(x, ones(2, 5), False),
    "multiply into": lambda x: matrix(WIDTH).multiply_into(ones(2, WIDTH), x, False),
    "multiply at": lambda x: matrix().multiply_at(x, [1]),
    "round": lambda x: _native.rounded_panels(_native.Type.int4, x),
    "screen": lambda x: screen().best(x, [[], []]),
    "likely": lambda x: screen().likely(x, 2),
    "estimate": lambda x: screen().estimate(x),
    "norm": lambda x: Norm(WIDTH).apply(x),
    "layer": lambda x: layer().run(x, batch(paths=[[0, 1], [0, 2]])),
    "weights": lambda x: layer().run(ones(2, WIDTH), batch(), x),
    "store": lambda x: batch().store(0, 1, x),
    "best": lambda x: _native.best(x, 1),
    "log sums": _native.log_sums,
    "log softmax": _native.log_softmax,
}


@pytest.mark.parametrize("reader", READERS)
def test_rows_must_be_a_matrix_of_float32_with_contiguous_rows(reader):
    READERS[reader](ones(2, WIDTH))
    for rows in BAD_ROWS.values():
        with pytest.raises(ValueError, match="expected"):
            READERS[reader](rows)


MISTAKES = {
    "more outputs than are packed": lambda: matrix(shape=lambda _: np.array([500, WIDTH])),
    "more inputs than are packed": lambda: matrix(shape=lambda _: np.array([5, 500])),
    "a negative size": lambda: matrix(shape=lambda shape: -shape),
    "sizes whose product overflows": lambda: matrix(shape=lambda shape: shape << 60),
    "too few weights": lambda: matrix(panels=lambda panels: panels[:-1]),
    "weights in reverse": lambda: matrix(panels=lambda panels: panels[::-1]),
    "misaligned weights": lambda: matrix(panels=lambda panels: shifted(panels, 16)),
    "an unknown type": lambda: _native.Matrix(_native.Type(99), 1, 1, ones(1)),
    "a short bias": lambda: matrix(bias=ones(4)),
    "a float16 bias": lambda: matrix(bias=ones(5, dtype=np.float16)),
    "a bias in reverse": lambda: matrix(bias=ones(5)[::-1]),
    "no fit": lambda: matrix(pack=pack_in_int8, fit=lambda _: None),
    "no scales": lambda: matrix(pack=pack_in_int8, scales=lambda _: None),
    "too few scales": lambda: matrix(pack=pack_in_int8, scales=lambda scales: scales[:-1]),
    "a short fit": lambda: matrix(pack=pack_in_int8, fit=lambda fit: fit[:-1]),
    "rounding to float32": lambda: _native.rounded_panels(_native.Type.float32, ones(2, 3)),
    "rounding no weights": lambda: _native.rounded_panels(_native.Type.int4, ones(0, 3)),
    "too few moments": lambda: matrix().watched(ones(2, WIDTH)),
    "read-only moments": lambda: matrix().watched(read_only(ones(3, WIDTH))),
    "a column in the padding": lambda: matrix().multiply_at(ones(2, WIDTH), [5]),
    "a screen with another copy": lambda: screen(copy=matrix(6, pack=pack_in_int8)),
    "a screen with an exact copy": lambda: screen(copy=matrix()),
    "a screen over rounded weights": lambda: screen(exact=matrix(pack=pack_in_int8)),
    "too few bounds": lambda: screen(bounds=ones(2, 4)),
    "too few masks": lambda: screen().best(ones(2, WIDTH), [[]]),
    "a masked token in the padding": lambda: screen().best(ones(1, WIDTH), [[5]]),
    "more likely tokens than there are": lambda: screen().likely(ones(1, WIDTH), 6),
    "narrow inputs": lambda: matrix().multiply(ones(2, WIDTH - 1)),
    "narrow outputs": lambda: matrix().multiply_into(ones(2, WIDTH), ones(2, 4), False),
    "too few outputs": lambda: matrix().multiply_into(ones(2, WIDTH), ones(1, 5), False),
    "read-only outputs": lambda: matrix().multiply_into(ones(2, 6), read_only(ones(2, 5)), True),
    "a negative token": lambda: matrix().look_up([0, -1]),
    "a token in the padding": lambda: matrix().look_up([0, 5]),
    "a norm of nothing": lambda: Norm(0),
    "a norm with a short weight": lambda: Norm(WIDTH, ones(5)),
    "a norm with a short bias": lambda: Norm(WIDTH, ones(WIDTH), ones(5)),
    "a norm of wider rows": lambda: Norm(WIDTH).apply(ones(2, WIDTH + 1)),
    "the best of none": lambda: _native.best(ones(2, 3), 0),
    "more of the best than there are": lambda: _native.best(ones(2, 3), 4),
    "read-only logits": lambda: _native.log_softmax(read_only(ones(2, 3))),
    "no cache": lambda: batch(cache=None),
    "one cache twice": lambda: Batch([(Cache(), 0, 1, None, None)] * 2),
    "no rows": lambda: batch(rows=0),
    "too many rows": lambda: batch(rows=1 << 62),
    "a negative place": lambda: batch(start=-1),
    "a huge place": lambda: batch(start=1 << 62),
    "too few paths": lambda: batch(paths=[[0, 1]]),
    "an empty path": lambda: batch(paths=[[0, 1], []]),
    "a path through a negative place": lambda: batch(paths=[[-1, 1], [0, 2]]),
    "a path through a later place": lambda: batch(paths=[[99, 1], [0, 2]]),
    "a path that ends elsewhere": lambda: batch(paths=[[0, 1], [0, 99]]),
    "paths in an encoder": lambda: batch(paths=[[0, 1], [0, 2]], causal=False),
    "too few keys": lambda: store(ones(2, 8)),
    "keys without their values": lambda: store(ones(3, 9)),
    "keys for no heads": lambda: store(ones(3, 8), heads=0),
    "keys for unequal heads": lambda: store(ones(3, 8), heads=3),
    "keys at a negative depth": lambda: store(ones(3, 8), depth=-1),
    "keys at a huge depth": lambda: store(ones(3, 8), depth=1 << 62),
    "keys wider than the cache's": lambda: store(ones(3, 80), cache=store(ones(3, 8))),
    "a layer of another width": lambda: layer(width=WIDTH + 1),
    "a layer without heads": lambda: layer(heads=0),
    "a layer with unequal heads": lambda: layer(heads=3, relative_bias=None),
    "a layer at a negative depth": lambda: layer(depth=-1),
    "an unknown activation": lambda: layer(activation=_native.Activation(99)),
    "half a branch": lambda: layer(feed_forward=branch(7, 7)[:2]),
    "a branch with another norm": lambda: layer(feed_forward=branch(7, 7, norm=5)),
    "a branch with other inputs": lambda: layer(feed_forward=branch(7, 7, inputs=7)),
    "a branch with other outputs": lambda: layer(feed_forward=branch(7, 7, outputs=7)),
    "a branch whose halves differ": lambda: layer(feed_forward=branch(7, 8)),
    "attention without values": lambda: layer(self_attention=branch(8, 4)),
    "narrow queries of the source": lambda: layer(cross_attention=branch(2, 4)),
    "wide values of the source": lambda: layer(cross_attention=branch(4, 8)),
    "distances for too few heads": lambda: layer(relative_bias=ones(1, 3)),
    "distances without a middle": lambda: layer(relative_bias=ones(2, 4)),
    "groups of no heads": lambda: layer(group=0),
    "unequal groups of heads": lambda: layer(group=3),
    "keys for too many groups": lambda: layer(group=2, cross_attention=None),
    "groups that read a source": lambda: layer(group=2, self_attention=branch(8, 4)),
    "rotations wider than a head": lambda: layer(rotary=ones(2)),
    "a negative window": lambda: layer(window=-1),
    "an output with another norm": lambda: layer(feed_forward=(*branch(7, 7), Norm(5))),
    "rotations of an odd width": lambda: layer(heads=4, relative_bias=None, rotary=ones(0)),
    "norms wider than a head": lambda: layer(rotary=ones(1), head_norms=(Norm(2), Norm(3))),
    "norms for heads that do not turn": lambda: layer(head_norms=(Norm(2), Norm(2))),
    "a start longer than its cache": lambda: store(ones(3, 8)).start(4, 4),
    "a start of a negative length": lambda: store(ones(3, 8)).start(-1, 4),
    "a start with huge room": lambda: store(ones(3, 8)).start(1, 1 << 62),
    "fewer rows than the batch": lambda: layer().run(ones(1, WIDTH), batch()),
    "rows narrower than the layer": lambda: layer().run(ones(2, WIDTH - 1), batch()),
    "no room for the weights": lambda: layer().run(ones(2, WIDTH), batch(), ones(2, 5)),
    "weights for too few rows": lambda: layer().run(ones(2, WIDTH), batch(), ones(1, 6)),
    "read-only rows": lambda: layer().run(read_only(ones(2, WIDTH)), batch()),
    "no source": lambda: layer().run(ones(2, WIDTH), batch(source=None)),
    "an unwritten source": lambda: layer().run(ones(2, WIDTH), batch(source=Cache())),
    "a source of fewer layers": lambda: layer(depth=5).run(ones(2, WIDTH), batch()),
    "a narrow source": lambda: layer().run(ones(2, WIDTH), batch(source=store(ones(3, 4)))),
    "a narrow cache": lambda: layer().run(ones(2, WIDTH), batch(cache=store(ones(3, 4)))),
    "no threads": lambda: _native.set_threads(0),
    "too many threads": lambda: _native.set_threads(_native.MOST_THREADS + 1),
    "an unknown instruction set": lambda: _native.use_instruction_set("mmx"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused(mistake):
    with pytest.raises(ValueError, match=r"^(expected|the cache was not|cross-attention needs)"):
        MISTAKES[mistake]()


def test_layers_and_batches_keep_their_arrays_and_caches_alive():
    built, sequences, before, after = layer(), batch(), ones(2, WIDTH), ones(2, WIDTH)
    built.run(before, sequences)
    gc.collect()
    # These would take the place of whatever was freed.
    litter = [np.full(size, np.nan, np.float32) for size in range(1, 1200)]
    built.run(after, sequences)
    del litter
    assert np.isfinite(after).all()
    assert after.tobytes() == before.tobytes()
