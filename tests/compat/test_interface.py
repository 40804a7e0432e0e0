"""Every name, argument and flag of the release still means what it did."""

import json
from pathlib import Path

import pytest

import interface
from fastreg.cli._arguments import make_parser

RELEASE = json.loads((Path(__file__).parent / "saved/v1/interface.json").read_text())


def test_every_call_of_the_release_still_binds():
    today = interface.names()
    for name, then in RELEASE["names"].items():
        now = today[name]
        assert set(then.get("bases", ())) <= set(now.get("bases", ())), name
        before, after = then.get("parameters", []), now.get("parameters", [])
        positional = [p for p in before if p[1] == "POSITIONAL_OR_KEYWORD"]
        # An argument that was required may have gained a default.
        required = {p[0] for p in before if p[2] == interface.REQUIRED}
        after = [[*p[:2], interface.REQUIRED] if p[0] in required else p for p in after]
        assert after[: len(positional)] == positional, name
        assert all(p in after for p in before), name
        added = [p for p in after if p not in before and not p[1].startswith("VAR")]
        assert all(default != interface.REQUIRED for _, _, default in added), name


@pytest.mark.parametrize("flag", RELEASE["flags"])
def test_every_flag_of_the_release_still_parses(flag):
    then, now = RELEASE["flags"][flag], interface.flags(make_parser())[flag]
    assert all(now[key] == then[key] for key in ("action", "nargs", "default", "type"))
    assert set(then["choices"]) <= set(now["choices"])
    assert now["required"] <= then["required"]


def test_no_new_flag_is_required():
    commands = {flag.split()[0] for flag in RELEASE["flags"]}
    for flag, now in interface.flags(make_parser()).items():
        assert flag in RELEASE["flags"] or not now["required"] or flag.split()[0] not in commands
