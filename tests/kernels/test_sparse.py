"""The product that skips zeros on each instruction set, against the dense one and float64."""

import numpy as np
import pytest

from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.packing import in_16_bits, open_matrix, pack_exactly
from tests.kernels.test_routines import ROUNDINGS, SHAPES, ever_sparser, normal, product

pytestmark = pytest.mark.usefixtures("instruction_set")


def by_input(weight, bias=None):
    return open_matrix(pack_exactly(weight, _native.Layout.by_input), bias)


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("weight_type", ROUNDINGS)
@pytest.mark.parametrize("shape", [*SHAPES, (515, 1031)], ids=str)
def test_it_has_the_dense_products_bits_whatever_the_rows_beside_it(shape, weight_type, threads):
    _native.set_threads(threads)
    weight, bias = ROUNDINGS[weight_type](normal(*shape)), normal(shape[0])
    matrix, x = by_input(weight, bias), ever_sparser(67, shape[1])
    whole = matrix.multiply(x)
    np.testing.assert_allclose(whole, product(x, weight) + bias, rtol=0, atol=3e-4)
    assert whole.tobytes() == open_matrix(pack_exactly(weight), bias).multiply(x).tobytes()
    assert whole.tobytes() == np.concatenate([matrix.multiply(row[None]) for row in x]).tobytes()


def test_a_nan_is_no_zero_and_a_damaged_weight_reaches_the_rows_that_use_it():
    weight, x = normal(35, 19), normal(3, 19)
    weight[33, 18] = x[0, 4] = np.nan
    x[1, 18] = 0
    assert np.isnan(by_input(weight).multiply(x)).sum(axis=1).tolist() == [35, 0, 1]


def test_rounding_to_16_bits_takes_the_nearest_and_keeps_what_is_not_finite():
    weight = np.float32([[1 + 2**-20, 1 + 3 * 2**-9, -3 - 3 * 2**-8]])
    read = by_input(in_16_bits(weight)).multiply(np.eye(3, dtype=np.float32))
    assert read.ravel().tolist() == [1, 1 + 2**-7, -3 - 2**-6]
    weight.view(np.uint32)[0, 0] = 0x7FFFFFFF  # Rounding its bits would turn this NaN into -0.
    assert np.isnan(by_input(in_16_bits(weight)).multiply(np.ones((1, 3), np.float32))).all()


def test_weights_that_fit_16_bits_are_not_rounded_whatever_type_they_come_in():
    halves = normal(5, 7).astype(np.float16)
    for weight in halves, halves.astype(np.float32):
        read = by_input(in_16_bits(weight)).multiply(np.eye(7, dtype=np.float32))
        np.testing.assert_array_equal(read.T, halves)


def test_its_outputs_cannot_be_read_one_by_one():
    matrix = by_input(normal(5, 7))
    with pytest.raises(ValueError, match="one by one"):
        matrix.look_up([1])
    with pytest.raises(ValueError, match="one by one"):
        matrix.multiply_at(normal(2, 7), [1])
