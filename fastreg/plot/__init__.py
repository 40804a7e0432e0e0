"""Pictures of a fit. Each draws on `ax`, or on a new figure, and returns the Axes."""

from fastreg.plot._cost import cost_contour, cost_history, cost_surface
from fastreg.plot._data import fit_line, residuals
from fastreg.plot._diagnostics import diagnostics
from fastreg.plot._estimates import coefficients, event_study, fits
from fastreg.plot._paths import cv_curve, path

__all__ = [
    "coefficients",
    "cost_contour",
    "cost_history",
    "cost_surface",
    "cv_curve",
    "diagnostics",
    "event_study",
    "fit_line",
    "fits",
    "path",
    "residuals",
]
