"""Builds the manual: sphinx-build -W docs build/docs"""

from typing import Any

from fastreg import __version__

project = "fastreg"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
html_theme = "furo"
html_title = f"fastreg {release}"
html_show_copyright = False
default_role = "py:obj"
myst_heading_anchors = 3
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
smartquotes = False
napoleon_use_rtype = False


def _is_tuple_field(app: Any, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """A named tuple's fields are already described, in its class's docstring."""
    return (member.__doc__ or "").startswith("Alias for field") or None


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _is_tuple_field)
