"""Imports point down, and each part says what it is for and what it needs."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE, KERNELS = ROOT / "fastreg", ROOT / "src"
LAYERS = """__main__ cli plot __init__ _loading tables _functions _estimators _design _inference
    _summary _solvers _moments _inputs _backends _storage _exceptions _base""".split()  # noqa: SIM905


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if name.startswith("fastreg."):
                    yield name.split(".")[1]


def test_imports_point_down():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        # The package offers the plots by name, and imports them only when they are asked for.
        allowed = LAYERS[LAYERS.index(layer) :] + ["plot"] * (layer == "__init__")
        assert set(imported_layers(path)) <= set(allowed), path


def test_only_the_input_layer_knows_of_dask():
    for path in PACKAGE.rglob("*.py"):
        if re.search(r"is_dask|import dask|DaskSource", path.read_text(encoding="utf-8")):
            assert path.parent.name == "_inputs"


def test_solvers_reach_a_backend_through_the_protocol_alone():
    for layer in ("_solvers", "_moments", "_inference"):
        for path in (PACKAGE / layer).rglob("*.py"):
            # level_backend only leads from one protocol to another.
            text = path.read_text(encoding="utf-8").replace(
                "selection import level_backend\n", "sums "
            )
            used = set(re.findall(r"from fastreg\._backends\.?(\S*) ", text))
            assert used <= {"levels", "many", "sparse", "problems", "protocol", "sums"}, path


def test_each_folder_says_its_job():
    for folder in {path.parent for path in PACKAGE.rglob("*.py")}:
        assert ast.get_docstring(ast.parse((folder / "__init__.py").read_text(encoding="utf-8")))


def test_each_kernel_file_comes_after_those_that_it_needs():
    included = set()
    for module in KERNELS.glob("*.pyx"):
        parts = re.findall(r'include "(.*)\.pxi"', module.read_text(encoding="utf-8"))
        included.update(parts)
        for index, part in enumerate(parts):
            text = (KERNELS / f"{part}.pxi").read_text(encoding="utf-8")
            needs = re.search(r"# Needs: (.*)", text)[1].split(", ")
            assert set(needs) <= {"nothing", *parts[:index]}, part
    assert included == {f"{path.parent.name}/{path.stem}" for path in KERNELS.rglob("*.pxi")}
