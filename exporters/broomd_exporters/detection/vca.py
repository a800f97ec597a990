"""Vertex component analysis (Nascimento and Bioucas-Dias 2005)."""

import numpy as np

from broomd_sensors.arrays import Floats


def vertex_components(spectra: Floats, count: int, rng: np.random.Generator) -> Floats:
    """[count, bands]: those of [pixels, bands] that lie at the vertices of the data's simplex.

    This is the affine form, for low signal-to-noise. The projective form divides each pixel by its
    brightness, which would make vertices of the noise in dark water.
    """
    centred = spectra - spectra.mean(axis=0, dtype=np.float64)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, : count - 1]
    points = centred @ axes
    points = np.column_stack([points, np.full(len(points), np.linalg.norm(points, axis=1).max())])
    spanned = np.eye(points.shape[1])[:, -1:]
    chosen: list[int] = []
    for _ in range(count):
        drawn = rng.standard_normal(points.shape[1:])
        direction = drawn - spanned @ (np.linalg.pinv(spanned) @ drawn)
        chosen.append(int(np.abs(points @ direction).argmax()))
        spanned = points[chosen].T
    return spectra[chosen]
