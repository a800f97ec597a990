"""Deep water seen from above, for showing the water stage: a river's plume in a clearer lake.

It is made with the equations that the stage inverts, so it says nothing of that stage's accuracy.
"""

import numpy as np

from broomd_sensors.arrays import Floats
from broomd_sensors.optics.constants import bands_at
from broomd_sensors.optics.equations import observed_rrs, water_of
from broomd_sensors.simulator.fields import field, generator


def lake(wavelengths_nm: Floats, lines: int, samples: int, seed: int) -> Floats:
    """Reflectance [lines, bands, samples], with 2% noise."""
    y, x = np.arange(lines) / samples, np.arange(samples) / samples
    plume = np.tanh(3 * (x - 0.5) + 0.7 * field((seed, "plume"), y, x, 0.3, 3))
    bloom = field((seed, "bloom"), y, x, 0.4, 2)
    parameters = np.broadcast_arrays(-2.3 + 0.4 * bloom, -1.4 + 0.7 * plume, -3.3 + 0.7 * plume, 0.8, 0.0)
    rrs = observed_rrs(
        water_of(np.stack(parameters)[:, :, None], np.exp), bands_at(wavelengths_nm[:, None]), np.exp
    )
    return (np.pi * rrs * generator(seed, "lake noise").normal(1, 0.02, rrs.shape)).astype(np.float32)
