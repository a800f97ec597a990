"""Names for array types. Axes are stated wherever an array is taken; lines are [lines, bands, samples]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Span = tuple[int, int]
"""A zero-based, half-open range of indices."""
