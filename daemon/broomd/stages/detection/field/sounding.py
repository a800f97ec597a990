"""What a cube says of its water, whatever lies in it."""

from dataclasses import dataclass

import numpy as np

from broomd.stages.detection.field.cells import Cells
from broomd.stages.detection.field.features import even_sample, middle
from broomd_sensors.arrays import Floats


@dataclass(frozen=True)
class Sounding:
    median: Floats
    """[bands]"""
    noise: float
    """The deviation in one cell and band, as a share of the mean level."""


def sounding_of(cells: Cells) -> Sounding:
    """Medians throughout, so that objects do not count. There must be a valid cell."""
    sample = even_sample(cells)
    median = middle(sample)
    # Spectra are smooth and noise is not. A fourth difference has 70 times the variance of the noise.
    rough = np.diff(sample - median, 4, axis=1)
    noise = 1.4826 * float(np.median(np.abs(rough))) / 70**0.5 if rough.size else 0.0
    return Sounding(median, noise / (float(np.abs(median).mean()) + 1e-20))
