"""The field method: teaching, and adapting to an epoch's water."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from broomd.cube import Cube
from broomd.stages.detection.calibration import check_held_out, separation
from broomd.stages.detection.field.cells import band_weights, cells_of
from broomd.stages.detection.field.detector import FieldDetector
from broomd.stages.detection.field.features import Signatures, principal_components
from broomd.stages.detection.field.lessons import made_lessons
from broomd.stages.detection.field.material import Material, Scene, stored_material, taught_material
from broomd.stages.detection.field.murk import MAX_DEPTH, measured_water, random_water, submerged
from broomd.stages.detection.field.scoring import Scorer, signature_arrays, stored_signatures
from broomd.stages.detection.field.settings import FieldSettings
from broomd.stages.detection.field.sounding import sounding_of
from broomd.stages.detection.field.staging import staged
from broomd.stages.detection.method import Detector, Example, Progress, RejectedError
from broomd.turbidity import measure_water, turbidity
from broomd_exporters.bundle import Bundle, Manifest, Target
from broomd_exporters.detection.field_lessons import Networks
from broomd_exporters.runtime import Device
from broomd_sensors.arrays import Floats
from broomd_sensors.errors import InputError
from broomd_sensors.settings import validate

_TARGET_CELLS = 16
"""The width that a taught target is given: enough for its outline, and well inside the network's view."""
_PILOT_SCENES = 48
_MOST_SCENES = 4000
"""About 1 GB of lessons."""
_MEASURED_SHARE = 0.75
"""Of an epoch's scenes. The rest are in any water, since the water moves on before the next epoch opens."""
_MAKING_SHARE = 0.25
"""Of the time that teaching takes."""


def teach(
    examples: Sequence[Example], manifest: Manifest, trainer: Any, seed: int, progress: Progress
) -> Bundle:
    settings = validate(FieldSettings, manifest.settings, "--set")
    names = list(dict.fromkeys(name for e in examples for name, mask in e.targets.items() if mask.any()))
    if not names:
        raise InputError("no valid pixel is marked as a target. Mark the target with non-zero values.")
    areas_px = [_object_areas(examples, name) for name in names]
    typical_px = [_typical(areas) for areas in areas_px]
    cell_px = settings.cell_px or max(1, round(min(typical_px) ** 0.5 / _TARGET_CELLS))
    binning = band_weights(manifest.bands, settings.bands)
    material = taught_material(examples, names, binning, cell_px)
    if not material.floors:
        raise InputError(
            "the masks leave no background to learn from. Mark less, or teach from a wider scan."
        )
    rng = np.random.default_rng(seed)

    def make_scene() -> Scene:
        return submerged(staged(material, rng), random_water(material.floor_spectra[0], rng), rng)

    components = principal_components([make_scene().cells for _ in range(_PILOT_SCENES)])
    signatures = Signatures(material.target_spectra, material.floor_spectra, components)
    lessons = made_lessons(
        make_scene,
        _scene_count(settings.steps),
        signatures,
        binning,
        cell_px,
        lambda done: progress(done * _MAKING_SHARE),
    )
    networks = trainer.fit(
        lessons, settings.steps, seed, lambda done: progress(_MAKING_SHARE + done * (1 - _MAKING_SHARE))
    )
    arrays = {"binning": binning, **signature_arrays(signatures), **material.as_arrays(), **networks.weights}
    targets = tuple(
        Target(
            name=name,
            threshold=settings.threshold,
            area_px=area,
            min_area_px=max(1, round(settings.min_area * area)),
        )
        for name, area in zip(names, typical_px, strict=True)
    )
    update = {
        "settings": settings.model_copy(update={"cell_px": cell_px}).model_dump(mode="json"),
        "targets": targets,
        "notes": {
            "seed": seed,
            "separation": separation(*_taught_scores(material, Scorer(networks.graphs["cube"], arrays))),
        },
    }
    return Bundle(manifest.model_copy(update=update), networks.graphs, arrays)


def open_detector(bundle: Bundle, device: Device) -> Detector:
    return FieldDetector(bundle, device)


def adapt(taught: Bundle, current: Bundle, cube: Cube, trainer: Any) -> Bundle:
    """Always from the taught weights, so that no number of epochs can wear them down."""
    settings, notes = (
        validate(FieldSettings, taught.manifest.settings, "the model's settings"),
        taught.manifest.notes,
    )
    assert settings.cell_px is not None
    material, binning = stored_material(taught.arrays), taught.arrays["binning"]
    if not cube.valid.any():
        raise RejectedError("the cube has no valid pixel to measure the water by")
    now, floor = sounding_of(cells_of(cube, binning, settings.cell_px)), material.floor_spectra[0]
    lost = turbidity(measure_water(cube), taught.manifest.water)
    rng = np.random.default_rng([notes["seed"], 1])

    def make_scene() -> Scene:
        if rng.random() < _MEASURED_SHARE:
            water = measured_water(floor, now, MAX_DEPTH if lost is None else lost, rng)
        else:
            water = random_water(floor, rng)
        return submerged(staged(material, rng), water, rng)

    signatures = stored_signatures(taught.arrays)
    lessons = made_lessons(
        make_scene,
        _scene_count(settings.adapt_steps),
        signatures,
        binning,
        settings.cell_px,
        lambda done: None,
    )
    networks = trainer.fit(
        lessons,
        settings.adapt_steps,
        notes["seed"],
        lambda done: None,
        Networks(taught.graphs, taught.arrays),
    )
    arrays = {**taught.arrays, **networks.weights}
    scores = _taught_scores(material, Scorer(networks.graphs["cube"], arrays))
    check_held_out(*scores, notes["separation"], settings.max_check_loss)
    return Bundle(taught.manifest, networks.graphs, arrays)


def _scene_count(steps: int) -> int:
    return min(steps + 8, _MOST_SCENES)


def _object_areas(examples: Sequence[Example], name: str) -> list[int]:
    masks = [example.targets[name].astype(np.uint8) for example in examples if name in example.targets]
    return [
        int(area)
        for mask in masks
        for area in cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA]
    ]


def _typical(areas_px: list[int]) -> int:
    """The area of the object that the median marked pixel belongs to, which stray specks do not sway."""
    areas = np.sort(areas_px)
    return int(areas[np.searchsorted(np.cumsum(areas), areas.sum() / 2)])


def _taught_scores(material: Material, scorer: Scorer) -> tuple[Floats, Floats]:
    """The logits of the taught scans' [target] and [background] cells."""
    target, background = [], []
    for scene in material.scenes:
        logits = scorer.logits(scene.cells).transpose(1, 2, 0)
        target.append(logits[(scene.cover > 0) & (scene.cover >= 0.5 * scene.cover.max(axis=(0, 1)))])
        background.append(logits[scene.background].ravel())
    return np.concatenate(target), np.concatenate(background)
