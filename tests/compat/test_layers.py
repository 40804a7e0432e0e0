"""Imports point down, and each part says what it is for and what it needs."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import fastreg

PACKAGE = Path(fastreg.__file__).parent
KERNELS = Path(__file__).parents[2] / "src"
LAYERS = """__main__ cli plot __init__ _summary _loading _functions _models _groups
    _estimators _tables _report _formula _inference _effects _solvers _moments _inputs _levels
    _backends _storage _progress _exceptions _base""".split()  # noqa: SIM905
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def tree_of(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def imported_modules(path):
    """Every import counts, even one inside a function or for types alone."""
    for node in ast.walk(tree_of(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                yield inner if inner in MODULES else node.module


def layer_of(module):
    return [*module.split("."), "__init__"][1]


def test_imports_point_down():
    for module, path in MODULES.items():
        allowed = LAYERS[LAYERS.index(layer_of(module)) :]
        if module == "fastreg":  # It offers the plots by name, and imports them when asked.
            allowed.append("plot")
        assert set(map(layer_of, imported_modules(path))) <= set(allowed), path


def test_no_files_import_each_other_in_a_cycle():
    graph = {module: set(imported_modules(path)) for module, path in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_two_files_or_classes_share_a_name():
    files = [path.name for path in MODULES.values() if path.name != "__init__.py"]
    nodes = [node for path in MODULES.values() for node in tree_of(path).body]
    classes = [node.name for node in nodes if isinstance(node, ast.ClassDef)]
    for names in (files, classes):
        assert [name for name, count in Counter(names).items() if count > 1] == []


def test_only_the_input_layer_knows_of_dask():
    for path in PACKAGE.rglob("*.py"):
        if re.search(r"is_dask|import dask|DaskSource", path.read_text(encoding="utf-8")):
            assert path.parent.name == "_inputs"


def test_solvers_reach_a_backend_through_the_protocol_alone():
    shared = {"blocks", "groupings", "problems", "protocol", "sums", "lazy_columns", "side_by_side"}
    for module, path in MODULES.items():
        if layer_of(module) in ("_solvers", "_moments", "_effects", "_inference", "_levels"):
            used = {name for name in imported_modules(path) if layer_of(name) == "_backends"}
            assert {name.rpartition(".")[2] for name in used} <= shared, path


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
