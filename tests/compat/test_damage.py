"""A damaged file is refused by `load`. One that is not refused can do all that it could before."""

import json
import warnings
from copy import deepcopy

import numpy as np
import pytest

import fastreg
from kinds import makers

pytestmark = pytest.mark.unsanitized

ABSENT = object()
WRONG = [ABSENT, None, [], {}, "x", -1, 1.5, True, [[1]], ["x"], {"x": 1}]
WRONG += [{"dtype": "float64", "shape": [0], "values": []}]
TRIALS = 150
SAVED = [name for name in makers() if name not in ("Moments", "Summary")]


def paths_in(value, path=()):
    """Yield the path to every key, and to the first item of every list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value[:1])):
            yield (*path, key)
            yield from paths_in(value[key], (*path, key))


def altered(state, path, value):
    owner = state = deepcopy(state)
    for key in path[:-1]:
        owner = owner[key]
    if value is ABSENT:
        del owner[path[-1]]
    else:
        owner[path[-1]] = value
    return state


def use(model, numbers, path):
    """Altered values may give another answer or a refusal, but no other exception."""
    repr(model)
    model.save(path)
    for name in ("summary", "effects", "to_frame"):
        if hasattr(model, name) and not getattr(model, "positive", False):
            str(getattr(model, name)())
    numbers(model)


@pytest.mark.parametrize("name", SAVED)
def test_one_altered_key_is_refused_at_load_or_does_no_harm(name, tmp_path):
    make, numbers = makers()[name]
    path = tmp_path / "model.json"
    make().save(path)
    state = json.loads(path.read_text())
    changes = [(keys, value) for keys in paths_in(state) for value in WRONG]
    refused = 0
    for k in np.random.default_rng(0).permutation(len(changes))[:TRIALS]:
        path.write_text(json.dumps(altered(state, *changes[k])))
        try:
            model = fastreg.load(path)
        except ValueError:
            refused += 1
            continue
        with warnings.catch_warnings(action="ignore"):
            try:
                use(model, numbers, tmp_path / "again.json")
            except ValueError as error:  # A name that was altered is not in the data.
                assert any(cause in str(error) for cause in LATER), (changes[k], error)
            except AttributeError as error:
                assert "statistics=True" in str(error), changes[k]
            except Exception as error:
                raise AssertionError(changes[k]) from error
    assert refused > TRIALS // 3


LATER = [
    "no column",
    "never saw",
    "not the rows",
    "differ from those",
    "no fit was made",
    "positive=True",
    "only coefficients",
    "sums=False",
]


@pytest.mark.parametrize(
    ("name", "keys", "value"),
    [
        ("TableModel-effects", ("effects", "each"), []),
        ("Fits-groups", ("theta",), None),
        ("LinearRegression", ("fit", "moments"), []),
    ],
)
def test_emptied_parts_are_refused(name, keys, value, tmp_path):
    path = tmp_path / "model.json"
    makers()[name][0]().save(path)
    path.write_text(json.dumps(altered(json.loads(path.read_text()), keys, value)))
    with pytest.raises(ValueError, match="damaged"):
        fastreg.load(path)
