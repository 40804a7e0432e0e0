"""Each native build against the NumPy reference, around the lane counts and the block edges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg._backends.blocks import Block
from fastreg._backends.selection import select_backend
from fastreg._backends.sums import SINGLE_ERROR
from fastreg._base.twofold import Twofold
from fastreg._base.units import Units
from samples import LAYOUTS, problem

ROWS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 63, 64, 65, 127, 128, 129, 255, 256, 257, 513, 1025]
FEATURES = [*range(1, 20), 23, 24, 25, 31, 32, 33, 47, 64, 95, 96, 97, 101]
SHAPES = [(m, n) for m in ROWS for n in (1, 2, 5, 17)] + [(291, n) for n in FEATURES]
SHAPES += [(8193, 3), (70_001, 1), (20_011, 21), (300, 203)]
REFERENCE = select_backend("numpy")


def block_of(arrays, features, targets, weighted):
    epsilon, units = [0.0] * (features + targets), Units.plain(features, targets)
    return Block(arrays, features, targets, weighted, epsilon, units)


def make_block(X, targets, weighted):
    rng = np.random.default_rng(len(X))
    arrays = [X, rng.normal(5, 2, (len(X), targets))]
    if weighted:
        arrays.append(rng.uniform(0.1, 2, (len(X), 1)) * (np.arange(len(X)) % 5 != 1)[:, None])
    return block_of(arrays, X.shape[1], targets, weighted)


def check_sums(block, precise):
    tolerance = 1e-28 if precise else 1e-13
    ours, our_squares = select_backend("native").sums(block, block.features, None, precise)
    theirs, their_squares = REFERENCE.sums(block, block.features, None, True)
    assert ours.n_rows == theirs.n_rows
    size = np.sqrt(np.maximum(our_squares, their_squares))
    bounds = {
        "weight": theirs.weight[0],
        "mean": abs(theirs.mean[0]) + size,
        "squares": size**2,
        "cross": np.outer(size, size[: block.features]),
    }
    for name, bound in bounds.items():
        gap = Twofold(getattr(ours, name)) - Twofold(getattr(theirs, name))
        assert np.all(abs(gap.hi) <= tolerance * bound), name


def check_combinations(block):
    rng, kernels = np.random.default_rng(0), select_backend("native")
    values = np.hstack([array.astype(float) for array in block.arrays])
    weights = values[:, -1] if block.weighted else np.ones(len(values))
    values = np.c_[values[:, : block.features + block.targets], np.ones(len(values))]
    norms, shift = np.sqrt(weights @ values**2), np.zeros(values.shape[1] - 1)
    factors = rng.normal(size=(3, len(norms))) * (rng.random(len(norms)) < 0.8)
    ours, theirs = (
        each.combination_sums([block], shift, factors, norms, 2) for each in (kernels, REFERENCE)
    )
    sizes = np.outer(abs(factors) @ norms, norms)
    assert np.all(abs((ours - theirs).hi) <= [[1e-27], [1e-27], [1e-13]] * sizes)


def check_float64_sums(block, ours, theirs, tolerance):
    (ours, squares), (theirs, _) = ours, theirs
    size = np.sqrt(squares)
    assert np.all(abs(ours.mean[0] - theirs.mean[0]) <= tolerance * (size + abs(ours.mean[0])))
    assert np.all(abs(ours.squares[0] - theirs.squares[0]) <= tolerance * squares)
    bound = tolerance * np.outer(size, size[: block.features])
    assert np.all(abs(ours.cross[0] - theirs.cross[0]) <= bound)


def check_sweeps(block):
    rng, kernels = np.random.default_rng(0), select_backend("native")
    theta = rng.normal(size=(block.targets, block.features + 1))
    for centre in (None, rng.normal(size=block.features + block.targets)):
        weight, sums = kernels.residual_sums(block, centre, theta)
        true_weight, true_sums = REFERENCE.residual_sums(block, centre, theta)
        assert_allclose(weight, true_weight, rtol=1e-13)
        assert_allclose(sums, true_sums, rtol=0, atol=1e-12 * abs(true_sums).max())
    check_combinations(block)
    X, mean = block.arrays[0], rng.normal(size=(2, block.features)) * [[1], [1e-17]]
    centred, true_centred = np.full((2, *X.shape), np.nan)
    kernels.centre(block, mean, centred)
    REFERENCE.centre(block, mean, true_centred)
    assert_allclose(centred, true_centred, rtol=0, atol=1e-12)
    predicted = np.full((len(X), block.targets), np.nan)
    assert kernels.predict(block_of([X], block.features, 0, False), None, theta, predicted)
    assert_allclose(predicted, theta[:, 0] + X @ theta[:, 1:].T, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "weighted"), [("f8", False), ("f4", True)])
def test_every_edge_matches_the_reference(native, order, dtype, weighted):
    for shape in SHAPES:
        block = make_block(problem(*shape)[0].astype(dtype, order=order), 1, weighted)
        check_sums(block, precise=shape[0] % 2 == (order == "C"))
        check_sweeps(block)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
@pytest.mark.parametrize("weighted", [False, True])
def test_narrow_tables_match_the_reference(native, order, dtype, weighted):
    for features, targets in [(1, 0), (2, 0), (3, 0), (1, 1), (2, 1), (1, 2)]:
        for rows in (1, 256, 1027):
            X = problem(rows, features)[0].astype(dtype, order=order)
            check_sums(make_block(X, targets, weighted), precise=False)


@pytest.mark.parametrize("precise", [False, True])
def test_sums_that_are_added_up_in_slices_match_the_reference(native, precise):
    check_sums(make_block(problem(20, 530)[0], 1, False), precise)


@given(
    rows=st.integers(1, 700),
    features=st.integers(1, 40),
    targets=st.integers(1, 14),
    layout=st.sampled_from(sorted(set(LAYOUTS) - {"swapped"})),
    dtype=st.sampled_from(["f8", "f4", "i2", "i8"]),
    weighted=st.booleans(),
    precise=st.booleans(),
)
def test_any_shape_and_layout_matches_the_reference(
    native, rows, features, targets, layout, dtype, weighted, precise
):
    block = make_block(LAYOUTS[layout](problem(rows, features)[0].astype(dtype)), targets, weighted)
    check_sums(block, precise)
    check_sweeps(block)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "weighted"), [("f4", False), ("f2", True), ("i1", False)])
def test_the_float32_tile_matches_the_reference(native, order, dtype, weighted):
    shapes = [(17, 1), (255, 13), (257, 93), (513, 94), (1030, 95), (600, 200), (11_500, 30)]
    for rows, features in shapes:
        X = problem(rows, features)[0].astype(dtype, order=order)
        block = make_block(X, 2, weighted)
        precise = REFERENCE.sums(block, features, None, False)
        known = precise[0].n_rows, precise[0].weight[0]
        found = [select_backend(native, n_jobs).single_sums(block, *known) for n_jobs in (1, 3)]
        check_float64_sums(block, found[0], precise, SINGLE_ERROR)
        check_float64_sums(block, REFERENCE.single_sums(block, *known), precise, SINGLE_ERROR)
        assert_array_equal(found[0][0].cross, found[1][0].cross)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("weighted", [False, True])
def test_whitened_sums_match_the_reference(native, rng, order, weighted):
    for rows, features in [(9, 1), (300, 2), (257, 6), (263, 13), (515, 120), (300, 131)]:
        block = make_block(np.asarray(problem(rows, features)[0], order=order), 1, weighted)
        lower = np.tril(rng.normal(size=(features, features)) / features, -1) + np.eye(features)
        given = block, features, rng.normal(size=features + 1), False, lower
        check_float64_sums(
            block, select_backend(native).sums(*given), REFERENCE.sums(*given), 1e-13
        )


def test_long_integers_are_combined_exactly(native, rng):
    X = rng.integers(-(2**62), 2**62, (300, 5))
    block = block_of([X], 5, 0, False)
    norms = np.append(np.linalg.norm(X.astype(float), axis=0), 300**0.5)
    factors = np.array([[1.0, -1, 2, 0, 3, 5]])
    sums = select_backend(native).combination_sums([block], np.zeros(5), factors, norms, 1)
    z = np.c_[X.astype(object), np.ones(300, object)]
    for j, right in enumerate(z @ [1, -1, 2, 0, 3, 5] @ z):
        assert (
            abs(int(sums.hi[0, j]) + int(sums.lo[0, j]) - right) <= 1e-28 * 7 * norms[0] * norms[j]
        )


@pytest.mark.parametrize("features", [1, 3, 4, 5, 16, 47, 48, 49, 53, 101])
def test_the_solve_matches_the_reference(native, features):
    block = make_block(problem(400, features)[0], 2, True)
    sums, _ = REFERENCE.sums(block, features, None, False)
    theta, rss, *_, smallest, _ = select_backend(native).solve(sums, None, features)
    true_theta, true_rss, *_, true_smallest, _ = REFERENCE.solve(sums, None, features)
    assert_allclose(theta, true_theta, rtol=1e-14)
    assert_allclose(rss, true_rss, rtol=1e-14)
    assert true_smallest * (1 - 1e-9) <= smallest <= 2 * true_smallest
    for count in (1, 7):
        right = np.random.default_rng(0).normal(size=(count, features))
        for each in (select_backend(native), REFERENCE):
            solved = each.substitute(each.factor(sums, None, 1e-9), right)
            assert_allclose(solved @ sums.cross[0, :features], right, atol=1e-11)


@pytest.mark.parametrize("shape", [(300_000, 1), (60_000, 9), (30_000, 40), (3000, 300)])
@pytest.mark.parametrize("order", "CF")
def test_any_thread_count_gives_the_same_bits(native, shape, order):
    X, y = problem(*shape)
    X, w, theta = np.asarray(X, order=order), abs(y), np.linspace(-1, 1, shape[1] + 1)

    def results(n_jobs):
        descent = {"method": "gd", "precompute": False, "max_iter": 5, "tol": None}
        return np.hstack(
            [
                fastreg.fit(X, y, n_jobs=n_jobs).theta_,
                fastreg.fit(X, y, sample_weight=w, n_jobs=n_jobs).theta_,
                fastreg.fit(X, y, n_jobs=n_jobs, **descent).theta_,
                *fastreg.cost_and_gradient(X, y, theta, n_jobs=n_jobs),
                fastreg.predict(X, theta, n_jobs=n_jobs),
            ]
        )

    serial = results(1)
    for n_jobs in (2, 3, 5):
        assert_array_equal(results(n_jobs), serial)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1.0, -5e-324])
@pytest.mark.parametrize("features", [1, 2, 3, 17])
def test_no_bad_weight_hides_from_the_sums(native, bad, features):
    X, y = problem(70_001, features)
    for row in (0, 35_000, 70_000):
        w = np.ones(len(y))
        w[row] = bad
        with pytest.raises(ValueError, match=f"sample_weight.*row {row}"):
            fastreg.fit(X, y, sample_weight=w)
        with pytest.raises(ValueError, match=f"sample_weight.*row {row}"):
            fastreg.cost(X, y, np.zeros(features + 1), sample_weight=w)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("order", "CF")
def test_no_bad_value_hides_from_the_sums(native, bad, order):
    for features in (1, 3, 17):
        X, y = problem(3001, features)
        for row, column in [(0, 0), (1500, features // 2), (3000, features - 1)]:
            broken, w = np.array(X, order=order), np.ones(len(y))
            broken[row, column], w[row] = bad, 0
            place = f"row {row}, column {column}"
            with pytest.raises(ValueError, match=place):
                fastreg.fit(broken, y, sample_weight=w)
            with pytest.raises(ValueError, match=place):
                fastreg.cost(broken, y, np.zeros(features + 1), sample_weight=w)
            with pytest.raises(ValueError, match=place):
                fastreg.predict(broken, np.zeros(features + 1))


@pytest.mark.parametrize("layout", ["C", "Fortran", "strided"])
@pytest.mark.parametrize(("dtype", "weighted"), [("f8", False), ("f4", True), ("i2", True)])
def test_columns_of_a_wide_block_match_the_reference(native, layout, dtype, weighted):
    block = make_block(LAYOUTS[layout](problem(70, 1539)[0].astype(dtype)), 2, weighted)
    ours, theirs = (
        each.sums(block, 0, None, False)[0] for each in (select_backend(native), REFERENCE)
    )
    assert ours.n_rows == theirs.n_rows
    assert_allclose(
        [ours.mean[0], ours.squares[0]], [theirs.mean[0], theirs.squares[0]], 1e-13, 1e-13
    )
