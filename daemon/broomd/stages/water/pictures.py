"""Pictures of water maps, and plots of measured against fitted spectra."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from broomd.pictures import NO_DATA_BGR, map_picture
from broomd.stages.water.fits import modelled_rrs
from broomd.stages.water.flags import Flag
from broomd.stages.water.groups import Group
from broomd.stages.water.retrieval import Retrieval
from broomd_sensors.arrays import Array, Floats
from broomd_sensors.optics.bins import FITTED_NM

_TITLES = {
    "a_440": "a(440), 1/m",
    "bb_550": "bb(550), 1/m",
    "chl": "chlorophyll, mg/m3",
    "adg_440": "CDOM and detritus (440), 1/m",
    "fit_error": "fit error",
}
_FLAG_BGR = {
    Flag.OUT_OF_RANGE: (167, 121, 204),
    Flag.BOTTOM_OR_OBJECT: (0, 159, 230),
    Flag.NOT_WATER: (60, 110, 0),
    Flag.SATURATED: (0, 0, 0),
}
"""Told apart without colour vision too. A later one covers an earlier one."""
_WATER_BGR, _INK_BGR, _RULE_BGR, _FIT_BGR = (233, 180, 86), (0, 0, 0), (225, 225, 225), (0, 94, 213)
_PLOT_PX, _PLOTS_ACROSS = (260, 400), 3
_LEFT_PX, _TOP_PX, _BOTTOM_PX, _RIGHT_PX = 62, 46, 26, 14


def maps_picture(names: Sequence[str], layers: Floats) -> Array:
    """BGR of the main layers of [layers, lines, samples] and of the flags, three across. Grey has no value."""
    flags = layers[names.index("flags")]
    panels = []
    for name, title in _TITLES.items():
        values = layers[names.index(name)]
        known = values[np.isfinite(values)]
        low, high = np.percentile(known[:: 1 + len(known) // 100_000], [2, 98]) if len(known) else (0, 1)
        panels.append(map_picture(values, title, (low, high)))
    return _tiled([*panels, _flags_panel(flags, panels[0])])


def spectra_picture(groups: Sequence[Group], retrieval: Retrieval, name_of: Callable[[int], str]) -> Array:
    """BGR of up to six spectra: unflagged ones from the best fit to the worst, then up to two flagged ones."""
    ranked = sorted(
        (bool(group.estimate.flags[at]), float(group.estimate.fit_error[at]), number, at)
        for number, group in enumerate(groups)
        for at in range(len(group.indices))
    )
    flagged, passed = [entry for entry in ranked if entry[0]], [entry for entry in ranked if not entry[0]]
    shown = _spread(passed, 6 - min(len(flagged), 2))
    shown += _spread(flagged, 6 - len(shown))
    return _tiled([_plot(groups[number], at, retrieval, name_of) for *_, number, at in shown])


def _spread(entries: list[tuple[bool, float, int, int]], count: int) -> list[tuple[bool, float, int, int]]:
    return [
        entries[at] for at in np.linspace(0, len(entries) - 1, min(count, len(entries))).round().astype(int)
    ]


def _plot(group: Group, at: int, retrieval: Retrieval, name_of: Callable[[int], str]) -> Array:
    wavelengths_nm = group.bins.wavelengths_nm
    inside = (wavelengths_nm >= FITTED_NM[0]) & (wavelengths_nm <= FITTED_NM[1])
    measured = group.spectra[inside, at] * retrieval.settings.rrs_per_unit
    curve_nm = np.arange(FITTED_NM[0], FITTED_NM[1] + 1, 2.5)
    fitted = modelled_rrs(group.estimate.fit, retrieval.bands(curve_nm))[:, at]
    low, high = min(0, measured.min(), fitted.min()), 1.05 * max(measured.max(), fitted.max(), 1e-6)
    height, width = _PLOT_PX
    plot = np.full((height, width, 3), 255, np.uint8)

    def points(x_nm: Floats | float, rrs: Floats | float) -> Array:
        x = np.interp(x_nm, FITTED_NM, (_LEFT_PX, width - _RIGHT_PX))
        y = np.interp(rrs, (low, high), (height - _BOTTOM_PX, _TOP_PX))
        return np.column_stack(np.broadcast_arrays(x, y)).round().astype(np.int32)

    for tick_nm in (400, 500, 600, 700):
        ends = points(tick_nm, np.array([low, high]))
        cv2.polylines(plot, [ends], False, _RULE_BGR)
        _write(plot, f"{tick_nm} nm" if tick_nm == 400 else str(tick_nm), ends[0, 0] - 13, height - 9)
    step = float(f"{(high - low) / 4:.1g}")
    for tick in np.arange(np.ceil(low / step), high / step) * step + 0.0:
        ends = points(np.array(FITTED_NM), tick)
        cv2.polylines(plot, [ends], False, _RULE_BGR)
        _write(plot, f"{tick:.3g}", 6, ends[0, 1] + 4)
    for x, y in points(wavelengths_nm[inside], measured).tolist():
        cv2.circle(plot, (x, y), 3 if inside.sum() < 50 else 1, _INK_BGR, -1, cv2.LINE_AA)
    cv2.polylines(plot, [points(curve_nm, fitted)], False, _FIT_BGR, 1, cv2.LINE_AA)
    reasons = ", ".join(_words(flag) for flag in Flag(int(group.estimate.flags[at])))
    _write(plot, f"{name_of(int(group.indices[at]))[:24]}: {reasons or 'deep water'}", 6, 16)
    _write(
        plot, f"Rrs in 1/sr; dots measured, line fitted; fit error {group.estimate.fit_error[at]:.1%}", 6, 34
    )
    return plot


def _flags_panel(flags: Floats, like: Array) -> Array:
    """The size of another panel, with a legend in place of its scale."""
    picture = np.full((*flags.shape, 3), _WATER_BGR, np.uint8)
    for flag, colour in _FLAG_BGR.items():
        picture[np.nan_to_num(flags).astype(np.uint8) & np.uint8(flag) > 0] = colour
    picture[np.isnan(flags)] = NO_DATA_BGR
    panel, legend_px = np.full_like(like, 255), 44
    height = len(like) - legend_px
    width = min(like.shape[1], max(1, round(height * flags.shape[1] / len(flags))))
    panel[:height, :width] = cv2.resize(picture, (width, height), interpolation=cv2.INTER_NEAREST)
    entries = [("deep water", _WATER_BGR), *((_words(flag), colour) for flag, colour in _FLAG_BGR.items())]
    for at, (text, colour) in enumerate(entries):
        left, top = 3 + 125 * (at % 3), height + 6 + 19 * (at // 3)
        panel[top : top + 12, left : left + 12] = colour
        _write(panel, text, left + 16, top + 11)
    return panel


def _words(flag: Flag) -> str:
    return str(flag.name).lower().replace("_", " ")


def _write(picture: Array, text: str, left: int, baseline: int) -> None:
    cv2.putText(
        picture, text, (int(left), int(baseline)), cv2.FONT_HERSHEY_SIMPLEX, 0.42, _INK_BGR, 1, cv2.LINE_AA
    )


def _tiled(panels: list[Array]) -> Array:
    panels = [np.pad(panel, ((0, 8), (0, 8), (0, 0)), constant_values=255) for panel in panels]
    if len(panels) > _PLOTS_ACROSS:
        panels += [np.full_like(panels[0], 255)] * (-len(panels) % _PLOTS_ACROSS)
    return np.vstack(
        [np.hstack(panels[at : at + _PLOTS_ACROSS]) for at in range(0, len(panels), _PLOTS_ACROSS)]
    )
