"""The water of a cube or a table, in a few numbers and in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from broomd.stages.water.flags import flag_counts
from broomd_sensors.arrays import Array, Floats

_MEDIAN_PIXELS = 16_384
"""The median of so many lies within 0.4 percentiles of the median of all."""


def even_sample(indices: Array, most: int) -> Array:
    """Golden-ratio steps cannot fall in step with a line's width, as a fixed stride can."""
    if len(indices) <= most:
        return indices
    return np.sort(indices[(np.arange(most) * 0.6180339887 % 1 * len(indices)).astype(int)])


def summarise(names: Sequence[str], layers: Floats) -> dict[str, Any]:
    """Of [layers, ...]: medians of the unflagged pixels and counts of the flagged, without missing lines."""
    flags = layers[names.index("flags")].ravel()
    unflagged, known = np.flatnonzero(flags == 0), flags[flags >= 0].astype(np.uint8)
    pixels = even_sample(unflagged, _MEDIAN_PIXELS)
    medians = {
        name: float(np.median(layer.ravel()[pixels])) if len(pixels) else None
        for name, layer in zip(names, layers, strict=True)
        if name != "flags"
    }
    share = 1 - len(unflagged) / max(len(known), 1)
    return {"layers": list(names), "medians": medians, "flagged_share": share, "flagged": flag_counts(known)}


def in_words(summary: Mapping[str, Any]) -> str:
    reasons = ", ".join(
        f"{count} {name.replace('_', ' ')}" for name, count in summary["flagged"].items() if count
    )
    flagged, middle = (
        f"{summary['flagged_share']:.1%} flagged" + f" ({reasons})" * bool(reasons),
        summary["medians"],
    )
    if middle["a_440"] is None:
        return f"no deep water; {flagged}"
    return (
        f"median a(440) {middle['a_440']:.3g} /m, bb(550) {middle['bb_550']:.3g} /m, "
        f"chl {middle['chl']:.3g} mg/m3; {flagged}"
    )
