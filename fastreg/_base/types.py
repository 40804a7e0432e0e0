"""Names for NumPy's types."""

from typing import Any

import numpy as np

# Spelled out, because numpy.typing is slow to import.
Array = np.ndarray[Any, np.dtype[Any]]
Floats = np.ndarray[Any, np.dtype[np.float64]]
