"""The read-outs for setting up a camera, from one raw line."""

from typing import Any

import numpy as np

from broomd_sensors.arrays import Array, Floats


def line_readout(line: Array, saturation: float | None) -> tuple[dict[str, Any], Floats]:
    """Of a raw [bands, samples]: the read-outs, and [(mean, peak), samples] over its bands.

    `focus` is the RMS step between neighbouring samples of the mean, over its level. It does not depend on
    the exposure, and on one scene it is highest when the edges are sharpest.
    """
    values = np.nan_to_num(line.astype(np.float32), posinf=0, neginf=0)
    mean, peak = values.mean(axis=0, dtype=np.float64), values.max(axis=0)
    level, steps = mean.mean(), np.diff(mean)
    readout = {
        "focus": np.sqrt(np.mean(steps**2)) / level if level > 0 and len(steps) else None,
        "peak": peak.max(),
        "saturation": saturation,
        "saturated_share": None if saturation is None else np.mean(peak >= saturation),
    }
    return readout, np.stack([mean, peak]).astype(np.float32)
