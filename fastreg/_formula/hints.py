"""Other tools' functions that are not offered, each with the nearest way to do its job."""

import re

from fastreg._formula.arithmetic import FUNCTIONS

STEPWISE = ("sw", "sw0", "csw", "csw0")
_SPLINE = "the nearest is ns(x, df=), a natural spline with its own knots and no penalty"
_NEAREST = {
    "c cbind": "ols fits one response; ols_many fits several",
    " ".join(STEPWISE): "it makes several models, which ols_many fits",
    "mvsw": "list the models with sw(…), in ols_many",
    "cut pd.cut pd.qcut bin": "write each interval, as in I(x > 0 & x <= 5), or make a column",
    "cr cc cs rcs s te": _SPLINE,
    "relevel": "write C(g, ref=level)",
    "interaction": "write a:b among the terms, or a^b among the effects",
    "lag L shift": "write l(x, 1), and give time= and unit=",
    "lead": "write f(x, 1), and give time= and unit=",
    "diff D": "write d(x, 1), and give time= and unit=",
    "ifelse np.where": "multiply by a comparison, as in I((x > 0) * x)",
    "C factor as.factor i poly bs ns sunab offset": "it must be a term of its own, after '~'",
}
_HINTS = {name: hint for names, hint in _NEAREST.items() for name in names.split()}


def unknown_function(name: str) -> str:
    if name in _HINTS:
        return f"{name}() is not offered here: {_HINTS[name]}"
    known = ", ".join(["I", *FUNCTIONS, "center", "scale", "standardize", "l", "f", "d"])
    return (
        f"{name!r} is not one of the functions here: {known}; and as terms C, i, poly, bs, ns, "
        "sunab and offset"
    )


def unknown_contrast(name: str) -> str:
    return (
        f"the contrast {name!r} is not offered; C(g, ref=level) compares each level with one, and "
        "summary().estimate gives any other contrast of those"
    )


def stata_prefix(name: str) -> str:
    """Return what to write for a name such as L.x or i.g, which is no column."""
    found = re.fullmatch(r"([LFDlfdic])([0-9]*)\.(.+)", name)
    if not found:
        return ""
    kind, order, column = found[1].lower(), found[2] or "1", found[3]
    if kind in "lfd":
        return f". For Stata's {name}, write {kind}({column}, {order}), and give time= and unit="
    if kind == "c":
        return f". For Stata's {name}, write {column}"
    return f". For {name}, write C({column}); inside i(), write i(t):C({column})"
