"""The kernels for levels and effects, against the reference and against plain sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg._backends.blocks import SPLIT, Block
from fastreg._backends.groupings import SortedCells
from fastreg._backends.lazy_columns import LessLevels, LevelTable
from fastreg._backends.selection import select_backend
from fastreg._inputs.checks import to_rows
from oracle import exact
from samples import LAYOUTS

WIDTHS = [1, 2, 3, 4, 5, 7, 8, 11, 12, 13, 23, 24, 25, 50]


def kernels(name, threads=2):
    return select_backend(name, threads)


def cells_of(rng, groups, sizes, weighted, longest=6):
    starts = np.r_[0, np.cumsum(rng.integers(1, longest, groups))]
    bounds = np.r_[0, np.cumsum(sizes)].tolist()
    codes = [(rng.permutation(starts[-1]) % size).astype("i4") for size in sizes]
    return SortedCells(starts, codes, bounds, rng.uniform(0.1, 9, starts[-1]) if weighted else None)


@pytest.mark.parametrize(
    ("rows", "levels"), [(1, 1), (127, 3), (129, 200), (17001, 7), (17001, 9000)]
)
def test_level_sums_scores_and_moments(backend, rng, rows, levels):
    for width, layout in zip(WIDTHS, [*LAYOUTS.values()][:8] * 2, strict=False):
        X, w = rng.normal(size=(rows, width)), rng.uniform(0, 2, rows)
        y, codes = rng.integers(-9, 9, rows, "i2"), rng.integers(0, levels, (2, rows), "i4")
        codes[0] = np.sort(codes[0]) if width % 2 else codes[0]
        block, shift = to_rows(layout(X), y, w).whole(), rng.normal(size=width + 1)
        for factors in (None, rng.normal(size=rows)):
            expected = np.zeros((levels, width + 2))
            terms = (
                np.c_[np.ones(rows), np.c_[X, y] - shift]
                * (w if factors is None else factors)[:, None]
            )
            np.add.at(expected, codes[0], terms)
            found = kernels(backend).level_sums(block, codes[0], levels, shift, factors)
            assert_allclose(found, expected, 1e-11, 1e-11)
        z = np.c_[np.ones(rows), np.c_[X, y] - shift]
        combination = rng.normal(size=width + 2)
        found, squares = kernels(backend).level_scores(block, codes[0], levels, shift, combination)
        scores = w * (z @ combination)
        assert_allclose(
            found, kernels("numpy").level_sums(block, codes[0], levels, shift, scores), 1e-10, 1e-10
        )
        assert_allclose(squares, scores @ z @ combination, 1e-11)
        sums, _, centre, tables = kernels(backend).sums_with_levels(
            block, list(codes), [levels] * 2
        )
        for own, table in zip(codes, tables, strict=True):
            assert_allclose(
                table, kernels("numpy").level_sums(block, own, levels, centre, None), 1e-11, 1e-11
            )
        centred = np.c_[X, y] - np.average(np.c_[X, y], 0, w)
        assert_allclose(sums.cross[0], centred.T * w @ centred[:, :-1], 1e-11, 1e-10)


@pytest.mark.parametrize("n_tables", [1, 2, 3, 4, 9])
@pytest.mark.parametrize(("rows", "levels"), [(5, 2), (700, 6), (17001, 9000)])
def test_scores_of_columns_that_are_less_their_levels(native, rng, rows, levels, n_tables):
    for width in WIDTHS[:10]:
        X, codes = rng.normal(size=(rows, width)), rng.integers(0, levels, (n_tables, rows), "i4")
        codes[0] = np.sort(codes[0])
        values = rng.normal(size=(n_tables, levels, width + 1))
        tables = list(map(LevelTable, codes, values))
        columns = [X[:, [j]].astype("f4" if j == 2 else "f8") for j in range(width)]
        lazy = [LessLevels(column, tables, j + 1) for j, column in enumerate(columns)]
        shift, combination = rng.normal(size=width), rng.normal(size=width + 1)
        z = np.c_[np.ones(rows), np.hstack(lazy) - shift]
        expected = np.zeros((levels, width + 1))
        np.add.at(expected, codes[-1], z * (z @ combination)[:, None])
        block = Block.of_matrix(X)._replace(arrays=lazy)
        found, _ = kernels(native).level_scores(block, codes[-1], levels, shift, combination)
        assert_allclose(found, expected, 1e-10, 1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("sizes", "first"), [([5], 0), ([40, 3], 1), ([400, 9, 2, 30], 1), ([7, 6, 64], 2)]
)
def test_the_border_is_the_sweep_of_the_small_levels(native, rng, sizes, first, weighted):
    for groups in (1, 900, 40_000):
        cells = cells_of(rng, groups, sizes, weighted)
        found, expected = (kernels(b).border_columns(cells, first, 0) for b in (native, "numpy"))
        assert_allclose(found[0], expected[0], 1e-10, 1e-9)
        assert found[1] == (groups == 1)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_border_of_a_balanced_panel(native, rng, is_shuffled):
    years = np.tile(np.arange(7, dtype="i4"), (500, 1))
    years = (rng.permuted(years, axis=1) if is_shuffled else years).ravel()
    cells = SortedCells(
        np.arange(501) * 7, [rng.integers(0, 90, 3500, "i4"), years], [0, 90, 97], None
    )
    found, expected = (kernels(b).border_columns(cells, 1, 3) for b in (native, "numpy"))
    assert_allclose(found[0], expected[0], 1e-10, 1e-10)
    assert found[1]


@pytest.mark.parametrize("rows", [1, 515, 300_001])
def test_sorting_and_combining_codes(native, rng, rows):
    codes, keys = rng.integers(0, 1000, (2, rows), "i4"), rng.integers(-3, 4, rows) + 2**62
    order = np.argsort(codes[0], kind="stable")
    for each in (kernels(native, 1), kernels(native, 3), kernels("numpy")):
        assert_array_equal(each.order_by_code(codes[0], 1000, None)[0], order)
        (found,), starts = each.sort_codes(codes[0], 1000, [codes[1]])
        assert_array_equal(found, codes[1][order])
        assert_array_equal(np.diff(starts), np.bincount(codes[0], minlength=1000))
        combined = each.combine_codes([keys, codes[1]], [range(2**62 - 3, 2**62 + 4), range(1000)])
        assert_array_equal(combined, (keys - 2**62 + 3) * 1000 + codes[1])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", [[5], [40, 3], [9, 2, 30]])
def test_the_sweep_equals_its_reference(native, rng, sizes, weighted):
    cells = cells_of(rng, 900, sizes, weighted)
    for width in WIDTHS:
        values, means = rng.normal(size=(sum(sizes), width)), rng.normal(size=(900, width))
        calls = {"sweep_cells": [values], "sweep_means": [means], "group_effects": [values, means]}
        for name, given in calls.items():
            found, expected = (getattr(kernels(b), name)(cells, *given) for b in (native, "numpy"))
            assert_allclose(found, expected, 1e-10, 1e-10)


def test_any_count_of_threads_gives_the_same_bits(native, rng):
    cells, X = cells_of(rng, 60_000, [500, 7], True), rng.normal(size=(150_000, 13))
    block, codes = to_rows(X, X[:, 0], None).whole(), rng.integers(0, 999, len(X), "i4")
    values, found = rng.normal(size=(507, 14)), []
    for each in (kernels(native, threads) for threads in (1, 2, 5)):
        found.append(
            np.r_[
                each.sweep_cells(cells, values).ravel(),
                each.border_columns(cells, 1, 0)[0].ravel(),
                each.sums_with_levels(block, [codes], [999])[0].cross.ravel(),
                each.level_sums(block, codes, 999, values[0], None).ravel(),
            ]
        )
    assert_array_equal(found[1:], found[:2])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("groups", "longest"), [(150, 2), (90, 4), (150, 4), (150, 5), (60, 12)])
def test_an_exact_factor_gives_the_matrix_again(backend, rng, groups, longest, weighted):
    cells = cells_of(rng, groups, [3, 150], weighted, longest)
    matrix = kernels(backend).sweep_cells(cells, np.eye(153))[3:, 3:].copy()
    found = kernels(backend).eliminate(cells, 1, True)
    incidence = np.eye(150)[found.ends[:, 0]] - np.eye(150)[found.ends[:, 1]]
    inverse_pivots = found.inverse_pivots[:, 0]
    pivots = np.divide(1, inverse_pivots, out=np.zeros(150), where=inverse_pivots > 0)
    middle = np.diag(pivots) + incidence.T * found.weights @ incidence
    transposed = np.eye(150)
    found.backward(transposed)
    product = matrix @ transposed
    found.forward(product)
    assert_allclose(product, middle, atol=1e-12)
    assert not pivots[found.ends].any()
    # No leaf, nor any link of a chain, is left.
    assert not np.isin(np.bincount(found.ends.ravel()), [1, 2]).any()


@pytest.mark.parametrize("longest", [3, 12])
def test_a_whole_factor_nearly_inverts_the_sweep(backend, rng, longest):
    """Its product with the matrix has eigenvalues near 1, apart from the constants'."""
    cells = cells_of(rng, 400, [3, 150], True, longest)
    matrix = kernels(backend).sweep_cells(cells, np.eye(153))[3:, 3:].copy()
    factor = kernels(backend).eliminate(cells, 1, False)
    factor.forward(matrix)
    matrix *= factor.inverse_pivots
    factor.backward(matrix)
    values = np.sort(np.linalg.eigvals(matrix).real)
    count = kernels(backend).components(
        [np.repeat(np.arange(400, dtype="i4"), np.diff(cells.starts)), cells.codes[1]],
        [400, 150],
    )[0]
    assert_allclose(values[:count], 0, atol=1e-8)
    assert values[count] > 0.2 and values[-1] < 5


@pytest.mark.parametrize("seed", range(10))
def test_singletons_and_components_equal_their_references(seed):
    rng, sizes = np.random.default_rng(seed), [60, 50, 4]
    codes = [
        rng.permutation(np.r_[:size, rng.integers(0, size, 60 + 12 * seed - size)]).astype("i4")
        for size in sizes
    ]
    counts = None if seed % 2 else rng.choice([1.0, 1, 1, 2], len(codes[0]))
    found, expected = (
        kernels(b).peel_singletons(codes, sizes, counts) for b in ("native", "numpy")
    )
    assert_array_equal(np.concatenate(found), np.concatenate(expected))
    found, expected = (kernels(b).components(codes[:2], sizes[:2]) for b in ("native", "numpy"))
    assert found[0] == expected[0]
    assert_array_equal(found[1], expected[1])


@pytest.mark.parametrize("rows", [1, 300, 5000])
def test_precise_sums_and_subtraction_are_exact(backend, rng, rows):
    X = 2**60 + rng.integers(0, 999, (rows, 3))
    w = rng.integers(0, 9, rows)
    codes = rng.integers(0, 7, rows, "i4")
    block = to_rows(X[:, :2], X[:, 2], w).whole()
    sums = np.zeros((2, 7, 4))
    kernels(backend).precise_level_sums(block, codes, sums)
    terms = np.c_[np.ones(rows, int), X].astype(object) * w[:, None].astype(object)
    assert_array_equal(exact(sums).sum(axis=0), [terms[codes == k].sum(axis=0) for k in range(7)])
    tables = [np.full((7, 3), 2.0**60), rng.normal(size=(7, 3))]
    within = np.empty((rows, 3), SPLIT)
    kernels(backend).subtract_levels_precisely(block, [codes, codes], tables, within)
    expected = exact(X) - exact(tables[0][codes]) - exact(tables[1][codes])
    assert abs(exact(within["hi"]) + exact(within["lo"]) - expected).max() < 1e-28


@pytest.mark.parametrize("span", [9, 140_000, 300_001, 8_960_000, 9_000_000, 2**61])
@pytest.mark.parametrize("least", [-(2**63), -70, 2**62])
def test_keys_of_any_density_are_coded_in_order(backend, rng, span, least):
    keys = least + np.r_[span - 1, 0, rng.integers(0, span, 139_998)]
    expected, places = np.unique(keys, return_inverse=True)
    for threads in (1, 3):
        distinct, codes, _ = kernels(backend, threads).group_integers(keys)
        assert_array_equal(distinct, expected)
        assert_array_equal(keys - distinct[0] if codes is None else codes, places)
