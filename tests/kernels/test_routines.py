"""Packing, products, norms and ranking on each instruction set, against float64 arithmetic."""

import numpy as np
import pytest

from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.packing import open_matrix, pack_exactly, pack_in_int8

pytestmark = pytest.mark.usefixtures("instruction_set")

# Outputs and inputs on both sides of a vector, a panel, a strip and a chunk.
SHAPES = [(1, 1), (3, 2), (15, 17), (16, 16), (17, 15), (33, 63), (64, 64), (65, 65), (131, 259)]
ROUNDINGS = {
    "float32": lambda x: x,
    "bfloat16": lambda x: (x.view(np.uint32) & 0xFFFF0000).view(np.float32),
    "float16": lambda x: x.astype(np.float16).astype(np.float32),
}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def ever_sparser(rows, width):
    """The first row has no zero, and the last has nothing else."""
    x = normal(rows, width, seed=1)
    return np.where(x > np.linspace(-5, 5, rows)[:, None], x, 0).astype(np.float32)


def product(x, weight):
    return x.astype(np.float64) @ weight.T


@pytest.mark.parametrize(
    ("odd_one", "bytes_each"),
    [
        (1.5, 2),
        (2.0**100, 2),  # Only bfloat16 holds it.
        (1 + 2.0**-10, 2),  # Only float16 holds this one, and the next two.
        (-65504.0, 2),
        (1023 * 2.0**-24, 2),
        (1 + 2.0**-11, 4),  # It has a bit too many.
        (2.0**16 + 2.0**6, 4),  # It has few enough bits for float16, but is too large.
        (2.0**-20 + 2.0**-30, 4),  # This one is too small.
    ],
)
def test_a_matrix_gets_the_narrowest_type_that_holds_every_weight(odd_one, bytes_each):
    weight = np.rint(8 * normal(64, 64)) / 8
    weight[-1, -1] = odd_one
    packed = pack_exactly(weight)
    assert sum(array.nbytes for array in packed.values()) // weight.size == bytes_each
    np.testing.assert_array_equal(open_matrix(packed).look_up(range(64)), weight)
    np.testing.assert_array_equal(open_matrix(packed).multiply(np.eye(64, dtype="f")), weight.T)


@pytest.mark.parametrize("weight_type", ROUNDINGS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_table_gives_its_rows_back_and_can_be_multiplied_too(shape, weight_type):
    weight, x = ROUNDINGS[weight_type](normal(*shape)), normal(7, shape[1], seed=1)
    table = open_matrix(pack_exactly(weight, _native.Layout.table))
    np.testing.assert_array_equal(table.look_up(range(len(weight))), weight)
    np.testing.assert_allclose(table.multiply(x), product(x, weight), rtol=0, atol=1e-4)


def test_every_finite_float16_is_read_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    weight = halves[np.isfinite(halves)].astype(np.float32).reshape(-1, 4)
    matrix = open_matrix(pack_exactly(weight))
    np.testing.assert_array_equal(matrix.look_up(range(len(weight))), weight)
    np.testing.assert_array_equal(matrix.multiply(np.eye(4, dtype=np.float32)), weight.T)


@pytest.mark.parametrize("weight_type", ROUNDINGS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_products_are_right_for_any_number_of_rows(shape, weight_type):
    weight, bias = ROUNDINGS[weight_type](normal(*shape)), normal(shape[0])
    matrix, x = open_matrix(pack_exactly(weight), bias), normal(27, shape[1], seed=1)
    whole = matrix.multiply(x)
    np.testing.assert_allclose(whole, product(x, weight) + bias, rtol=0, atol=1e-4)
    for rows in range(14):
        assert matrix.multiply(x[:rows]).tobytes() == whole[:rows].tobytes()
    columns = [len(weight) - 1, 0, len(weight) // 2]
    assert matrix.multiply_at(x, columns).tobytes() == whole[:, columns].copy().tobytes()


@pytest.mark.parametrize("pack", [pack_exactly, pack_in_int8])
def test_a_nan_reaches_its_own_row_or_output_and_zeros_make_none(pack):
    weight, x = normal(35, 19), normal(7, 19)
    weight[33, 18] = x[5, 18] = np.nan
    weight[2] = x[1] = 0
    result = open_matrix(pack(weight)).multiply(x)
    np.testing.assert_array_equal(np.isnan(result), np.isnan(product(x, weight)))


@pytest.mark.parametrize("layout", [_native.Layout.striped, _native.Layout.by_input], ids=str)
@pytest.mark.parametrize("rows", [normal, ever_sparser])
@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_product_between_views_touches_nothing_around_them(shape, accumulate, rows, layout):
    (outputs, inputs), weight = shape, normal(*shape)
    x, out = np.full((7, inputs + 3), np.nan, np.float32), normal(9, outputs + 40)
    x[:, 1:-2] = rows(7, inputs)
    wanted, inner = out.copy(), np.s_[1:-1, 3 : 3 + outputs]
    wanted[inner] = product(x[:, 1:-2], weight) + accumulate * out[inner]
    open_matrix(pack_exactly(weight, layout)).multiply_into(x[:, 1:-2], out[inner], accumulate)
    np.testing.assert_allclose(out, wanted, rtol=0, atol=1e-4)


@pytest.mark.parametrize("pack", [pack_exactly, pack_in_int8])
def test_a_product_too_large_for_the_processors_cache_equals_its_rows_alone(pack):
    _native.set_threads(3)
    matrix, x = open_matrix(pack(normal(67, 2051))), normal(301, 2051)
    alone = np.concatenate([matrix.multiply(row[None]) for row in x])
    assert matrix.multiply(x).tobytes() == alone.tobytes()


@pytest.mark.parametrize("rms", [False, True])
@pytest.mark.parametrize("width", [1, 3, 16, 17, 259])
def test_norms_are_right_even_far_from_a_mean_of_zero(width, rms):
    x, weight, bias = normal(5, width) + 100, normal(width), normal(width, seed=1)
    centred = x - (0 if rms else x.mean(axis=1, keepdims=True, dtype=np.float64))
    wanted = centred / np.sqrt(np.mean(centred**2, axis=1, keepdims=True) + 0.01) * weight + bias
    result = _native.Norm(width, weight, bias, 0.01, rms).apply(x)
    np.testing.assert_allclose(result, wanted, rtol=0, atol=2e-4)


@pytest.mark.parametrize("width", [1, 7, 512, 513, 2051])
def test_ranking_is_a_stable_sort(width):
    logits = normal(5, width)
    logits[1] = np.rint(logits[1])  # It has many ties.
    logits[2, :-1] = logits[3] = -np.inf
    logits[4, -1] = np.inf
    order = np.argsort(-logits, axis=1, kind="stable")
    for count in {1, min(2, width), min(5, width), width}:
        places, values = _native.best(logits, count)
        np.testing.assert_array_equal(places, order[:, :count])
        np.testing.assert_array_equal(values, np.take_along_axis(logits, places, axis=1))


@pytest.mark.parametrize("place", [0, 600, 1026])
def test_a_nan_anywhere_in_a_row_is_its_best_value_and_its_sum(place):
    logits = normal(2, 1027)
    logits[1, place] = np.nan
    assert np.isnan(_native.best(logits, 2)[1][:, 0]).tolist() == [False, True]
    assert np.isnan(_native.log_sums(logits)).tolist() == [False, True]


@pytest.mark.parametrize("width", [1, 7, 16, 2051])
def test_log_sums_are_right_for_huge_and_masked_logits(width):
    logits = normal(5, width) * np.float32([[1], [30], [1e30], [1], [1]])
    logits[3, 1:] = logits[4] = -np.inf
    wanted = np.logaddexp.reduce(logits.astype(np.float64), axis=1)
    np.testing.assert_allclose(_native.log_sums(logits), wanted, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("width", [2, 7, 16, 2051])
def test_log_softmax_is_right_and_stays_inside_its_view(width):
    room = 5 * normal(9, width + 2)
    room[3, 1] = -np.inf
    wanted, inner = room.astype(np.float64), np.s_[1:-1, 1:-1]
    wanted[inner] -= np.logaddexp.reduce(wanted[inner], axis=1, keepdims=True)
    _native.log_softmax(room[inner])
    np.testing.assert_allclose(room, wanted, rtol=0, atol=1e-5)
