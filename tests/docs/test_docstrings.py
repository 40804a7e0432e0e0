"""Every public name explains its parameters and results, with an example that runs."""

import doctest
import inspect
import re
from functools import cached_property
from typing import NoReturn

import numpy as np
import pytest
from matplotlib import pyplot

import fastreg
from fastreg import plot

pytestmark = pytest.mark.unsanitized

pyplot.switch_backend("agg")


def public_objects():
    found = {}
    for module in (fastreg, plot):
        for name in module.__all__:
            value = getattr(module, name)
            if not callable(value):
                continue
            found[value] = name
            owners = [cls for cls in getattr(value, "__mro__", ()) if "fastreg" in cls.__module__]
            for cls in owners:
                for key, member in vars(cls).items():
                    member = getattr(member, "__func__", member)
                    is_code = inspect.isfunction(member) or isinstance(
                        member, property | cached_property
                    )
                    if is_code and not key.startswith("_"):
                        found[member] = f"{cls.__name__}.{key}"
    return found


PUBLIC = public_objects()
CALLABLES = [each for each in PUBLIC if callable(each)]


def entries(text, *titles):
    """The names that have an entry under these headings."""
    names = set()
    for title, body in re.findall(r"^(\w+)\n-+\n(.*?)(?=\n\n|\Z)", text, re.MULTILINE | re.DOTALL):
        if title in titles:
            for line in re.findall(r"^(\S.*)\n    \S", body, re.MULTILINE):
                names |= set(re.findall(r"\w+", line.partition(" : ")[0]))
    return names


def test_every_property_has_a_docstring():
    assert [name for each, name in PUBLIC.items() if not each.__doc__] == []


@pytest.mark.parametrize("value", CALLABLES, ids=PUBLIC.get)
def test_the_source_explains_every_parameter_and_the_result(value):
    text = inspect.getdoc(value)
    assert text.splitlines()[0] in inspect.getsource(value)
    if inspect.isclass(value) and issubclass(value, Exception) and "__init__" not in vars(value):
        return
    signature = inspect.signature(value)
    assert "reading" not in signature.parameters
    names = {
        name for name in signature.parameters if name not in ("self", "cls") and name[0] != "_"
    }
    assert names <= entries(text, "Parameters", "Attributes")
    if not inspect.isclass(value):
        assert entries(text, "Parameters") <= names
        assert entries(text, "Returns") or signature.return_annotation in (None, "None", NoReturn)


@pytest.mark.parametrize("value", CALLABLES, ids=PUBLIC.get)
def test_the_example_runs(value, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"fastreg": fastreg, "np": np}
    example = doctest.DocTestParser().get_doctest(
        inspect.getdoc(value), names, PUBLIC[value], None, 0
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert attempted and not failed
