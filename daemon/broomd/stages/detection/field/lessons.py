"""Made scenes, turned into what the trainer takes."""

from collections.abc import Callable

import numpy as np

from broomd.stages.detection.field.features import Signatures, features_of
from broomd.stages.detection.field.material import Scene
from broomd.stages.detection.field.staging import SIDE_CELLS
from broomd.stages.detection.method import Progress
from broomd_exporters.detection.field_lessons import Lessons
from broomd_sensors.arrays import Array, Floats

_LINES_A_SCENE = 12


def made_lessons(
    make_scene: Callable[[], Scene],
    count: int,
    signatures: Signatures,
    binning: Floats,
    cell_px: int,
    progress: Progress,
) -> Lessons:
    rows = np.linspace(2, SIDE_CELLS - 3, _LINES_A_SCENE).astype(int)
    features: list[Array] = []
    cover, known, lines = [], [], []
    for index in range(count):
        scene = make_scene()
        features.append(features_of(scene.cells, signatures).astype(np.float16, order="C"))
        cover.append(scene.cover.clip(0, 1))
        known.append(scene.known[..., None])
        lines.append(scene.cells.values[rows])
        progress((index + 1) / count)
    return Lessons(
        np.stack(features),
        np.stack(cover),
        np.stack(known),
        np.concatenate(lines),
        np.concatenate([each[rows] for each in cover]),
        np.concatenate([each[rows] for each in known]),
        binning,
        signatures.components,
        cell_px,
    )
