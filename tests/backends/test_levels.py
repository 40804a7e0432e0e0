"""The kernels for levels and effects, against the reference and against plain sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg._backends.blocks import SPLIT
from fastreg._backends.groupings import SortedCells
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
    codes = [
        (low + rng.permutation(starts[-1]) % size).astype("i4")
        for low, size in zip(bounds, sizes, strict=False)
    ]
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
        found, (centre, *moments) = kernels(backend).level_sums_and_moments(block, codes[0], levels)
        assert_allclose(found.sum(axis=0), w @ np.c_[np.ones(rows), X, y], 1e-11, 1e-9)
        assert_allclose(moments, [w @ (np.c_[X, y] - centre) ** k for k in (1, 2)], 1e-11, 1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", [[5], [40, 3], [9, 2, 30]])
def test_the_sweep_equals_its_reference(native, rng, sizes, weighted):
    cells = cells_of(rng, 900, sizes, weighted)
    for width in WIDTHS:
        values, means = rng.normal(size=(sum(sizes), width)), rng.normal(size=(900, width))
        for name, given in [
            ("sweep_cells", None),
            ("sweep_cells", means),
            ("group_effects", means),
        ]:
            found, expected = (
                getattr(kernels(b), name)(cells, values, given) for b in (native, "numpy")
            )
            assert_allclose(found, expected, 1e-10, 1e-10)


def test_any_count_of_threads_gives_the_same_bits(native, rng):
    cells, X = cells_of(rng, 60_000, [500, 7], True), rng.normal(size=(150_000, 13))
    block, codes = to_rows(X, X[:, 0], None).whole(), rng.integers(0, 999, len(X), "i4")
    values, found = rng.normal(size=(507, 14)), []
    for each in (kernels(native, threads) for threads in (1, 2, 5)):
        found.append(
            np.r_[
                each.sweep_cells(cells, values, None).ravel(),
                each.level_sums(block, codes, 999, values[0], None).ravel(),
            ]
        )
    assert_array_equal(found[1:], found[:2])


@pytest.mark.parametrize("longest", [3, 12])
def test_the_graph_solver_nearly_inverts_the_sweep(backend, rng, longest):
    """Its product with the matrix has eigenvalues near 1, apart from the constants'."""
    cells = cells_of(rng, 400, [3, 150], True, longest)
    matrix = kernels(backend).sweep_cells(cells, np.eye(153), None)[3:, 3:].copy()
    kernels(backend).graph_solver(cells, 1)(matrix)
    values = np.sort(np.linalg.eigvals(matrix).real)
    count = kernels(backend).components(
        [np.repeat(np.arange(400, dtype="i4"), np.diff(cells.starts)), cells.codes[1] - 3],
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
        assert_array_equal(codes, places)
