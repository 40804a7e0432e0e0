"""The public interface as plain data. Run as a script, it prints the record of a release."""

import inspect
import json

import fastreg
from fastreg import cli, plot

MODULES = {"fastreg": fastreg, "fastreg.plot": plot, "fastreg.cli": cli}
REQUIRED = "required"


def _parameters(function):
    return [
        [p.name, p.kind.name, REQUIRED if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _members(label, cls):
    if issubclass(cls, BaseException):
        yield label, {"bases": [base.__name__ for base in cls.__mro__[1:]]}
        return
    yield label, {}
    for name in getattr(cls, "__dataclass_fields__", ()):
        if not name.startswith("_"):
            yield f"{label}.{name}", {}
    # A result is made by fastreg, so its constructor is no part of the interface.
    for name in [*dir(cls), *["__init__"] * hasattr(cls, "get_params")]:
        member = getattr(cls, name, None)
        if not name.startswith("_") or (name == "__init__" and hasattr(cls, "get_params")):
            parameters = {"parameters": _parameters(member)} if callable(member) else {}
            yield f"{label}.{name}", parameters


def names():
    found = {}
    for prefix, module in MODULES.items():
        for name in module.__all__:
            label, value = f"{prefix}.{name}", getattr(module, name)
            if inspect.isclass(value):
                found.update(_members(label, value))
            else:
                found[label] = {"parameters": _parameters(value)} if callable(value) else {}
    return found


def flags(parser):
    commands = next(action.choices for action in parser._actions if action.dest == "command")
    return {
        f"{command} {flag}".strip(): {
            "action": type(action).__name__,
            "nargs": action.nargs,
            "default": repr(action.default),
            "type": getattr(action.type, "__name__", None),
            "choices": list(action.choices or ()),
            "required": action.required,
        }
        for command, subparser in {"": parser, **commands}.items()
        for action in subparser._actions
        for flag in action.option_strings or [action.metavar]
    }


if __name__ == "__main__":
    from fastreg.cli._arguments import make_parser

    record = {"names": names(), "flags": flags(make_parser())}
    parts = [
        f'"{part}": {{\n' + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in rows.items())
        for part, rows in record.items()
    ]
    print("{" + "\n},\n".join(parts) + "\n}}")
