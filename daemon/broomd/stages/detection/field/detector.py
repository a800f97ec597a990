"""The response to one cube, and what is carried to the next cube of an endless scan."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from broomd.cube import Cube
from broomd.stages.detection.field.cells import binned_lines, cells_from_sums, row_sums
from broomd.stages.detection.field.motion import Motion, stationary_lines
from broomd.stages.detection.field.scoring import STRIDE_CELLS, Scorer, sigmoid
from broomd.stages.detection.field.settings import FieldSettings
from broomd.stages.detection.method import Response
from broomd_exporters.bundle import Bundle
from broomd_exporters.runtime import Device
from broomd_sensors.arrays import Floats
from broomd_sensors.settings import validate

_CONTEXT_ROWS = 64
"""Kept from earlier cubes: more than the network looks back, and enough to steady the scene's statistics."""


@dataclass(frozen=True)
class Trail:
    """The end of a scan so far."""

    continues_at: tuple[str, int, int, int]
    """The scan, first line, first sample and number of samples of a cube that would follow on."""
    sums: Floats
    """[rows, binned bands + 1, columns], of the lines that moved."""
    lines: int
    """How many lines `sums` holds; its last row may not be full."""
    last_logits: Floats | None
    """[targets, samples]: the last line, as it was published."""
    motion: Motion


class FieldDetector:
    def __init__(self, bundle: Bundle, device: Device) -> None:
        self._settings = validate(FieldSettings, bundle.manifest.settings, "the model's settings")
        assert self._settings.cell_px is not None
        self._cell_px, self._binning = self._settings.cell_px, bundle.arrays["binning"]
        self._scorer = Scorer(bundle.graphs["cube"], bundle.arrays, device)

    def respond(self, cube: Cube, memory: Any) -> Response:
        origin, (lines, samples) = cube.origin, cube.valid.shape
        binned = binned_lines(cube, self._binning, self._cell_px)
        place = (origin.scan, origin.first_line, origin.first_sample, samples)
        if memory is not None and memory.continues_at == place:
            trail: Trail = memory
        else:
            trail = Trail(place, binned[:0], 0, None, Motion())
        stationary, motion = stationary_lines(binned, origin, self._cell_px, trail.motion)
        stationary[0] &= trail.last_logits is not None  # the first sight of a place is no repeat
        before = trail.last_logits
        if not stationary.any():
            logits, trail = self._follow(trail, binned, samples)
        else:
            # A stationary line shows what the last moving one did.
            parts = [] if before is None else [before[:, None]]
            if not stationary.all():
                moved, trail = self._follow(trail, binned[~stationary], samples)
                parts.append(moved)
            logits = np.concatenate(parts, axis=1)[:, np.cumsum(~stationary) - (before is None)]
        scores = sigmoid(logits)
        highest = scores.max(axis=0)
        outside = cube.valid & (highest < self._settings.threshold)
        edges = origin.first_line + np.flatnonzero(np.diff(stationary, prepend=False, append=False))
        summary = {
            "background": float(highest.mean(where=outside)) if outside.any() else 0.0,
            "stationary_lines": edges.reshape(-1, 2).tolist(),
        }
        following = (origin.scan, origin.first_line + lines, origin.first_sample, samples)
        return Response(scores, summary, replace(trail, continues_at=following, motion=motion))

    def _follow(self, trail: Trail, binned: Floats, samples: int) -> tuple[Floats, Trail]:
        """The logits [targets, lines, samples] of `binned` lines that follow `trail`, and the trail after them."""
        cell_px = self._cell_px
        sums = _extended(trail, binned, cell_px)
        coarse = self._scorer.logits(cells_from_sums(sums))
        logits = _in_pixels(coarse, cell_px, trail, len(binned), samples)
        dropped = max(0, len(sums) - _CONTEXT_ROWS) // STRIDE_CELLS * STRIDE_CELLS
        lines = trail.lines + len(binned) - dropped * cell_px
        return logits, replace(
            trail, sums=sums[dropped:].copy(), lines=lines, last_logits=logits[:, -1].copy()
        )


def _extended(trail: Trail, binned: Floats, cell_px: int) -> Floats:
    """The trail's sums with further lines added, so that cells fall alike however a scan is cut."""
    full_rows, filled_lines = divmod(trail.lines, cell_px)
    sums = np.concatenate([trail.sums[:full_rows], row_sums(binned, cell_px, filled_lines)])
    if filled_lines:
        sums[full_rows] += trail.sums[full_rows]
    return sums


def _in_pixels(coarse: Floats, cell_px: int, trail: Trail, lines: int, samples: int) -> Floats:
    """[targets, lines, samples] for the lines after the trail, from logits [targets, rows, columns]."""
    skipped = max(0, trail.lines // cell_px - 3)
    start = trail.lines - skipped * cell_px
    fine = np.stack(
        [
            cv2.resize(each, None, fx=cell_px, fy=cell_px, interpolation=cv2.INTER_CUBIC)
            for each in coarse[:, skipped:]
        ]
    )[:, :, :samples]
    logits = fine[:, start : start + lines]
    if trail.last_logits is not None:
        # The last cube was scored without seeing these lines. What that changed is faded in, not stepped.
        fade = np.linspace(1, 0, 2 * cell_px + 2, dtype=np.float32)[1:-1][:lines, None]
        logits[:, : len(fade)] += (trail.last_logits - fine[:, start - 1])[:, None] * fade
    return logits
