"""What the field method hands its trainer, and what comes back. No torch here."""

from collections.abc import Mapping
from dataclasses import dataclass

from broomd_sensors.arrays import Array, Floats, Mask


@dataclass(frozen=True)
class Lessons:
    features: Floats
    """[scenes, rows, columns, channels]; the scenes are square."""
    cover: Floats
    """[scenes, rows, columns, targets]: the share of each cell that each target takes."""
    known: Mask
    """[scenes, rows, columns, 1]: the cells that count."""
    lines: Floats
    """[lines, columns, binned bands]"""
    line_cover: Floats
    """[lines, columns, targets]"""
    line_known: Mask
    """[lines, columns, 1]"""
    binning: Floats
    """[binned bands, bands]"""
    whiten: Floats
    """[binned bands, binned bands], for a line's relative departures from its mean."""
    cell_px: int


@dataclass(frozen=True)
class Networks:
    graphs: Mapping[str, bytes]
    """`cube` and `lines`."""
    weights: Mapping[str, Array]
    """From which training can go on. Arrays under other names may lie among them."""
