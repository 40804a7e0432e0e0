"""Every name, argument and flag of each release still means what it did."""

import json
from pathlib import Path

import pytest

import interface
from fastreg.cli._arguments import make_parser

RELEASES = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(Path(__file__).parent.glob("saved/*/interface.json"))
}


@pytest.fixture(params=["v1", "v2", "v3"])
def release(request):
    return RELEASES[request.param]


def test_every_call_of_the_release_still_binds(release):
    today = interface.names()
    for name, then in release["names"].items():
        now = today[name.replace("fastreg.tables", "fastreg")]
        assert set(then.get("bases", ())) <= set(now.get("bases", ())), name
        before, after = then.get("parameters", []), now.get("parameters", [])
        # cov=None means classical errors, unless there are clusters.
        before = [[*p[:2], "None"] if p[::2] == ["cov", "'classical'"] else p for p in before]
        positional = [p for p in before if p[1] == "POSITIONAL_OR_KEYWORD"]
        # An argument that was required may have gained a default.
        required = {p[0] for p in before if p[2] == interface.REQUIRED}
        after = [[*p[:2], interface.REQUIRED] if p[0] in required else p for p in after]
        assert after[: len(positional)] == positional, name
        # Options that **reading once took are now listed by name.
        assert all(p in after for p in before if p[:2] != ["reading", "VAR_KEYWORD"]), name
        added = [p for p in after if p not in before and not p[1].startswith("VAR")]
        assert all(default != interface.REQUIRED for _, _, default in added), name


def test_every_flag_of_the_release_still_parses(release):
    today = interface.flags(make_parser())
    for flag, then in release["flags"].items():
        now = today[flag]
        assert all(now[key] == then[key] for key in ("action", "nargs", "default", "type")), flag
        assert set(then["choices"]) <= set(now["choices"]), flag
        assert now["required"] <= then["required"], flag


def test_no_new_flag_is_required(release):
    commands = {flag.split()[0] for flag in release["flags"]}
    for flag, now in interface.flags(make_parser()).items():
        assert flag in release["flags"] or not now["required"] or flag.split()[0] not in commands
