"""Products in int8 and int4 on each instruction set, against float64 arithmetic."""

import numpy as np
import pytest

from spec_drafter.runtime.cpu import _native
from spec_drafter.runtime.cpu.fitting import Columns, pack_rounded
from spec_drafter.runtime.cpu.packing import open_matrix, pack_exactly
from tests.kernels.test_routines import SHAPES, normal, product

pytestmark = pytest.mark.usefixtures("instruction_set")

INT8, INT4 = _native.Type.int8, _native.Type.int4
both_types = pytest.mark.parametrize("kind", [INT8, INT4], ids=["int8", "int4"])


def rounded(weight, kind, inputs=None, bias=None):
    exact = open_matrix(pack_exactly(weight))
    return open_matrix(pack_rounded(exact, kind, inputs and Columns.of(inputs[0])), bias)


def unfitted(weight, kind):
    """The kernels then round the weights and the inputs as they are."""
    fit = np.float32([[0], [1], [0]]).repeat(weight.shape[1], axis=1)
    levels, scales = _native.rounded_panels(kind, weight)
    return _native.Matrix(kind, *weight.shape, levels, None, fit, scales)


def relative_error(result, wanted):
    return np.sqrt(np.mean((result - wanted) ** 2) / np.mean(wanted**2))


@both_types
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_products_are_those_of_the_rounded_weights_for_any_number_of_rows(shape, kind):
    weight, bias, x = normal(*shape), normal(shape[0]), normal(27, shape[1], seed=1)
    matrix = rounded(weight, kind, bias=bias)
    whole, stored = matrix.multiply(x), matrix.look_up(range(len(weight)))
    np.testing.assert_allclose(stored, weight, rtol=0, atol=0.03 if kind == INT8 else 0.6)
    tolerance = 0.05 * shape[1] ** 0.5  # Only the inputs' rounding is left.
    np.testing.assert_allclose(whole, product(x, stored) + bias, rtol=0, atol=tolerance)
    for rows in range(14):
        assert matrix.multiply(x[:rows]).tobytes() == whole[:rows].tobytes()
    columns = [len(weight) - 1, 0, len(weight) // 2]
    assert matrix.multiply_at(x, columns).tobytes() == whole[:, columns].copy().tobytes()


@pytest.mark.parametrize(("kind", "most"), [(INT8, 0.011), (INT4, 0.09)], ids=["int8", "int4"])
def test_the_error_on_normal_values_is_what_the_bits_allow(kind, most):
    weight, x = normal(96, 512), normal(9, 512)
    assert relative_error(rounded(weight, kind).multiply(x), product(x, weight)) < most


@both_types
def test_no_sum_saturates_or_overflows_where_all_products_have_one_sign(kind):
    """Every weight meets an input that is proportional to it, at each number of nonzero ones."""
    counts, places = np.arange(1, 65)[:, None], np.arange(64)
    by_lane = places % 16 * 4 + places // 16  # This order fills the bytes of a lane first.
    patterns = np.float32([*(places < counts), *(by_lane < counts)])
    rows = np.concatenate([patterns, -patterns, patterns * np.abs(normal(128, 64))])
    matrix = unfitted(rows, kind)
    wanted = product(rows, matrix.look_up(range(len(rows))))
    np.testing.assert_allclose(matrix.multiply(rows), wanted, rtol=0.02, atol=0.15)


def test_a_huge_input_costs_only_its_own_group_any_precision():
    weight, x = normal(64, 512), normal(5, 512)
    weight[:, 0], x[:, 0] = 0, 1e4
    assert relative_error(unfitted(weight, INT8).multiply(x), product(x, weight)) < 0.3


@pytest.mark.parametrize("oddity", ["huge weights", "huge inputs", "shared weights", "far inputs"])
def test_a_fit_keeps_the_precision_beside_large_parts_that_are_always_there(oddity):
    weight, x = normal(601, 64), normal(40, 64)
    if oddity.startswith("huge"):
        factor = 30 if oddity == "huge weights" else 1 / 30
        weight[:, ::8] *= factor
        x[:, ::8] /= factor
    else:
        (weight if oddity == "shared weights" else x)[...] += 10 * normal(64)
    wanted = product(x, weight)
    fitted = relative_error(rounded(weight, INT8, [x]).multiply(x), wanted)
    assert fitted < 0.4 * relative_error(unfitted(weight, INT8).multiply(x), wanted)


def test_a_watched_matrix_sums_its_inputs():
    x, sums = normal(9, 21), np.zeros((3, 21), np.float32)
    matrix = open_matrix(pack_exactly(normal(5, 21))).watched(sums)
    matrix.multiply(x[:4])
    matrix.multiply(x[4:])
    columns = Columns.from_moments(sums)
    np.testing.assert_allclose([columns.mean, columns.spread], [x.mean(0), x.std(0)], atol=1e-5)
