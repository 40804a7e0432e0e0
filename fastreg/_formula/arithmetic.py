"""Arithmetic on columns, as a list of steps for a stack. Nothing else can be expressed or run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastreg._base.types import Array

COLUMN = "column"
CONSTANT = "constant"
APPLY = "apply"
FUNCTIONS = {"log": np.log, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
_OPERATIONS: dict[str, Any] = FUNCTIONS | {
    "negate": np.negative,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}

Program = tuple[tuple[str, Any], ...]


def column_program(name: str) -> Program:
    return ((COLUMN, name),)


def columns_in(program: Program) -> list[str]:
    return [value for kind, value in program if kind == COLUMN]


@np.errstate(all="ignore")
def evaluate(program: Program, numbers: Mapping[str, Array]) -> Array:
    """Run the steps in float64. A column by itself stays as it is stored."""
    stack: list[Any] = []
    for kind, value in program:
        if kind != APPLY:
            stack.append(numbers[value] if kind == COLUMN else value)
            continue
        operation = _OPERATIONS[value]
        operands = [np.asarray(each, np.float64) for each in stack[-operation.nin :]]
        is_square = value == "**" and not operands[1].ndim and operands[1] == 2
        stack[-operation.nin :] = [np.square(operands[0]) if is_square else operation(*operands)]
    return stack[0]


def restore_program(steps: Any) -> Program:
    converters = {COLUMN: str, CONSTANT: float, APPLY: str}
    program = tuple((kind, converters[kind](value)) for kind, value in steps)
    depth = 0
    for kind, value in program:
        depth += 1 - (_OPERATIONS[value].nin if kind == APPLY else 0)
        if depth < 1:
            break
    if depth != 1 or not columns_in(program):
        raise ValueError("the arithmetic of one of its terms is damaged")
    return program
