"""What the network sees of a scene. Teaching and the response both come through here.

Water adds a veil to each band and scales what is left, and the lamp scales it again. So every feature is
a departure from the scene's own median spectrum, measured against the scene's own variation.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from broomd.stages.detection.field.cells import Cells, blurred
from broomd_sensors.arrays import Floats, Mask

COMPONENTS = 7
_SAMPLE_CELLS = 2048
_DARK_BAND = 0.1
"""Of the mean level: added to each band's before dividing, since a band may be near zero or below it."""
_LOADING = 1e-4
"""Of the mean variance: added to the covariance's diagonal, so that it can be inverted."""
_FAINTEST = 1e-4
"""Relative variation below this is rounding: no camera resolves it."""
_OUTLIER = 3.0
"""Deviations from which a cell is too like a target to count as its background."""


@dataclass(frozen=True)
class Signatures:
    """What the features keep of the taught scans."""

    targets: Floats
    """[targets, bands]: each target's mean spectrum."""
    floors: Floats
    """[targets, bands]: the median spectrum of the scans that it lay in."""
    components: Floats
    """[components, bands]: whitened principal directions of departures, over many kinds of water."""


def band_scale(median: Floats) -> Floats:
    """[..., bands]: what a departure from the spectrum `median` is divided by."""
    level = np.abs(median)
    return level + _DARK_BAND * level.mean(axis=-1, keepdims=True) + np.float32(1e-20)


def even_sample(cells: Cells) -> Floats:
    """[cells, bands] from the valid cells, of which there must be one."""
    valid = np.flatnonzero(cells.valid)
    if len(valid) > _SAMPLE_CELLS:
        valid = valid[(np.arange(_SAMPLE_CELLS) * 0.6180339887 % 1 * len(valid)).astype(int)]
    return cells.values.reshape(-1, cells.values.shape[-1])[valid]


def middle(sample: Floats) -> Floats:
    """The median over the first axis. Sorting contiguous rows is several times as quick as np.median."""
    return np.sort(np.ascontiguousarray(np.moveaxis(sample, 0, -1)), axis=-1)[..., len(sample) // 2]


def principal_components(scenes: list[Cells]) -> Floats:
    """[bands, bands], strongest first. Each scene counts alike, however faint."""
    covariance = 0.0
    for scene in scenes:
        sample = even_sample(scene)
        median = middle(sample)
        departures = ((sample - median) / band_scale(median)).astype(np.float64)
        covariance += departures.T @ departures / (np.square(departures).sum() + _FAINTEST**2)
    variances, directions = np.linalg.eigh(covariance * len(median) / len(scenes))
    return (directions / np.sqrt(variances.clip(0) + 1e-4)).T[::-1].astype(np.float32)


def features_of(cells: Cells, signatures: Signatures) -> Floats:
    """[rows, columns, channels]

    The channels are the principal components; for each target, two matched filters and their cosines
    (ACE, with its sign); the RX distance; and the scene's contrast. The first filter looks for the taught
    difference from the floor, which a veil leaves alone. The second looks for the taught spectrum itself,
    which another floor leaves alone.
    """
    sample = even_sample(cells)
    median = middle(sample)
    scale = band_scale(median)
    sample = (sample - median) / scale
    taught = signatures.targets - signatures.floors
    wanted = np.concatenate(
        [taught / band_scale(signatures.floors), taught / scale, (signatures.targets - median) / scale]
    )

    whiten = _whitening(sample)
    filtered = sample @ (_unit(wanted @ whiten.T) @ whiten).T
    ordinary = (filtered <= _OUTLIER * _deviation(filtered)).all(axis=1)
    whiten = _whitening(sample[ordinary] if ordinary.any() else sample)
    filters = _unit(wanted @ whiten.T) @ whiten
    contrast = _deviation(sample.mean(axis=1)) + _FAINTEST
    components = signatures.components[:COMPONENTS] / contrast

    departures = cells.values.reshape(-1, len(median)) - median
    white = departures @ (whiten / scale).T
    distance = np.sqrt(np.einsum("ij,ij->i", white, white) + 1e-6)
    linear = (np.concatenate([components, filters]) / scale) @ departures.T
    features = np.concatenate(
        [
            np.arcsinh(linear * 0.7),
            3 * linear[len(components) :] / distance,
            2 * np.log(distance / len(median) ** 0.5 + 0.1)[None],
            _edges(departures @ (1 / scale) / len(scale), cells.valid),
            np.full((1, len(distance)), np.log(contrast / 0.05) / 2, np.float32),
        ]
    )
    return features.T.reshape(*cells.valid.shape, -1)


def _edges(brightness: Floats, valid: Mask) -> Floats:
    """[2, cells] from [cells]: edge strength and local contrast, in units of the scene's usual slope."""
    image = brightness.reshape(valid.shape)
    slope = np.hypot(*(cv2.Sobel(image, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))))
    usual = middle(slope[valid][:: 1 + valid.size // 9973]) + _FAINTEST
    local = (image - blurred(image, 3.0)) / (2 * usual)
    return np.stack([1.5 * np.log(slope / usual + 1) - 1, np.arcsinh(local)]).reshape(2, -1)


def _whitening(sample: Floats) -> Floats:
    """[bands, bands] from [cells, bands]. With few cells, the covariance leans towards a sphere."""
    count, bands = sample.shape
    centred = (sample - sample.mean(axis=0)).astype(np.float64)
    covariance = centred.T @ centred / count
    loading = np.trace(covariance) / bands * (_LOADING + (bands / count) ** 4) + _FAINTEST**2
    return np.linalg.inv(np.linalg.cholesky(covariance + loading * np.eye(bands))).astype(np.float32)


def _deviation(centred: Floats) -> Floats:
    """The standard deviation over the first axis, robustly: from the median magnitude."""
    return 1.4826 * middle(np.abs(centred))


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))
