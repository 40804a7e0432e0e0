"""Arithmetic on columns, as a list of steps for a stack. Nothing else can be expressed or run."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from fastreg._base.twofold import Twofold
from fastreg._base.types import Array, Floats
from fastreg._formula.bases import Recurrence
from fastreg._inputs.batch import Batch, instants_of
from fastreg._inputs.conversion import as_floats, fits_float64, to_split
from fastreg._levels.lookup import place_of_level
from fastreg._storage.codec import TEXT, array, as_tuple, many, one_of, plain, row, same

# These steps push a value.
COLUMN = "column"
CONSTANT = "constant"
EQUALS = "equals"  # It is 1 where a column has some level.
# These replace the values on top.
APPLY = "apply"
PIECES = "pieces"
RECURRENCE = "recurrence"
LEARN = "learn"  # It stands for the steps that the fitted rows will give.

FUNCTIONS = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "asinh": np.arcsinh,
    "sin": np.sin,
    "cos": np.cos,
}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_TESTS: dict[str, Any] = {
    **COMPARISONS,
    "&": np.logical_and,
    "|": np.logical_or,
    "!": np.logical_not,
}
OPERATIONS: dict[str, Any] = {
    **FUNCTIONS,
    **_TESTS,
    "negate": np.negative,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}

Step = tuple[str, Any]
Program = tuple[Step, ...]


def column_program(name: str) -> Program:
    return ((COLUMN, name),)


def is_column(program: Program) -> bool:
    return len(program) == 1 and program[0][0] == COLUMN


def compared_in(program: Program) -> list[str]:
    """Return the columns that are read as levels."""
    return [value[0] for kind, value in program if kind == EQUALS]


def columns_in(program: Program) -> list[str]:
    """Return the columns that are read as they are."""
    return [value for kind, value in program if kind == COLUMN]


def _count_operands(step: Step) -> int:
    kind, value = step
    if kind in (COLUMN, CONSTANT, EQUALS):
        return 0
    return OPERATIONS[value].nin if kind == APPLY else 1


def operand_start(program: Program) -> int:
    """Return where the steps begin that make the value which a program leaves on top."""
    wanted = 1
    start = len(program)
    while wanted:
        start -= 1
        wanted += _count_operands(program[start]) - 1
    return start


def _exactly(values: Any) -> Twofold:
    split = to_split(np.asarray(values))
    return Twofold((split["hi"], split["lo"]))


def _floats(values: Any) -> Floats:
    return as_floats(np.asarray(values))


def _comparable(first: Array, second: Array) -> list[Any]:
    """Return operands that compare as they would in the column's own type."""
    if not (fits_float64(first) and fits_float64(second)):
        return [(_exactly(first) - _exactly(second)).hi, 0.0]
    narrow = [each.dtype for each in (first, second) if each.dtype.kind == "f" and each.ndim]
    if not narrow:
        return [first, second]
    return [each if each.ndim else each.astype(narrow[0]) for each in (first, second)]


def _between_instants(steps: Program, batch: Batch, rows: slice) -> Floats | None:
    """Return the days between two columns of instants, if the last steps subtract those."""
    if len(steps) < 3 or steps[-1] != (APPLY, "-") or {steps[-3][0], steps[-2][0]} != {COLUMN}:
        return None
    names = [instants_of(name) for _, name in steps[-3:-1]]
    if not all(name in batch.numbers for name in names):
        return None
    return (batch.values(names[0], rows) - batch.values(names[1], rows)) / np.timedelta64(1, "D")


def _has_opposites(values: Array) -> bool:
    if values.dtype == np.int64:
        return bool(values.min(initial=0) > np.iinfo(np.int64).min)
    return values.dtype == np.float32


def _applied(name: str, stored: list[Any]) -> Floats:
    if name in ("+", "-") and not all(fits_float64(np.asarray(each)) for each in stored):
        # Long integers, such as timestamps, lose nothing before they cancel.
        first, second = map(_exactly, stored)
        return (first + second if name == "+" else first - second).hi
    if name == "negate" and _has_opposites(values := np.asarray(stored[0])):
        return np.negative(values)  # In its own type, for an exact sum or comparison.
    if name in COMPARISONS:
        stored = _comparable(*map(np.asarray, stored))
    operands = list(map(_floats, stored))
    if name == "**" and not operands[1].ndim and operands[1] == 2:
        return np.square(operands[0])
    result = OPERATIONS[name](*operands)
    if name in _TESTS:  # What is undefined stays so, and is then refused.
        return np.where(np.isnan(operands[0]) | np.isnan(operands[-1]), np.nan, result)
    return result


def _run(program: Program, batch: Batch, codes: dict[Any, int], rows: slice) -> Array:
    stack: list[Any] = []
    for place, step in enumerate(program):
        kind, value = step
        start = len(stack) - _count_operands(step)
        operands = stack[start:]
        if kind == COLUMN:
            result = batch.values(value, rows)
        elif kind == EQUALS:
            result = batch.levels[value[0],].codes[rows] == codes[value]
        elif kind == APPLY:
            exact = _between_instants(program[max(place - 2, 0) : place + 1], batch, rows)
            result = _applied(value, operands) if exact is None else exact
        elif kind == PIECES:
            result = batch.backend.piecewise(
                np.ascontiguousarray(_floats(operands[0])), np.array(value)
            )
        elif kind == RECURRENCE:
            result = Recurrence(*value).at(_floats(operands[0]))
        else:
            result = value
        stack[start:] = [result]
    return _floats(stack[0]) if program[-1] == (APPLY, "negate") else stack[0]


def evaluator(program: Program, batch: Batch) -> Callable[[slice], Array]:
    """Return what runs the steps in float64 on some rows. A lone column stays as it is stored."""
    compared = [value for kind, value in program if kind == EQUALS]
    codes = {
        (name, level): place_of_level(batch.levels[name,].values, level) for name, level in compared
    }
    return partial(_run, program, batch, codes)


def _tuples(values: Array) -> tuple[Any, ...]:
    return tuple(map(tuple, values.tolist()) if values.ndim > 1 else values.tolist())


_OPERANDS = {
    COLUMN: TEXT,
    CONSTANT: plain(int, float, np.float64).via(same, float),
    EQUALS: row(as_tuple, TEXT, TEXT),
    APPLY: one_of(*OPERATIONS),
    PIECES: array("pieces", "width").where(lambda own: own.shape[1] >= 4).via(same, _tuples),
    RECURRENCE: row(
        as_tuple, array("degree").via(same, _tuples), array("degree + 1").via(same, _tuples)
    ),
}


def _read_step(step: Step) -> Step:
    kind, value = step
    return kind, _OPERANDS[kind].read(value, "arithmetic")


def _leaves_one_column(program: Program) -> bool:
    depths = list(accumulate(1 - _count_operands(step) for step in program))
    return bool(columns_in(program) or compared_in(program)) and min(depths) == depths[-1] == 1


PROGRAM = many(plain(list, tuple).via(same, _read_step), into=tuple).where(_leaves_one_column)
