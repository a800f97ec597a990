"""Cells in, logits out: the features and the cube network together."""

from collections.abc import Mapping
from dataclasses import asdict, fields

import numpy as np

from broomd.stages.detection.field.cells import Cells
from broomd.stages.detection.field.features import Signatures, features_of
from broomd_exporters.runtime import Device, Graph
from broomd_sensors.arrays import Array, Floats

STRIDE_CELLS = 8
"""The network's coarsest grid. An image is padded to a multiple of it, and moved only by multiples of it."""
_FEWEST_CELLS = 32


class Scorer:
    def __init__(self, graph: bytes, arrays: Mapping[str, Array], device: Device = "cpu") -> None:
        self._graph, self.signatures = Graph(graph, device), stored_signatures(arrays)

    def logits(self, cells: Cells) -> Floats:
        """[targets, rows, columns]"""
        rows, columns = cells.valid.shape
        features = features_of(cells, self.signatures).transpose(2, 0, 1)
        padding = [(0, max(_FEWEST_CELLS - size, -size % STRIDE_CELLS)) for size in (rows, columns)]
        padded = np.pad(features, [(0, 0), *padding], mode="symmetric")
        return self._graph(features=padded[None])[0][0, :, :rows, :columns]


def stored_signatures(arrays: Mapping[str, Array]) -> Signatures:
    return Signatures(*(arrays[f"signatures.{part.name}"] for part in fields(Signatures)))


def signature_arrays(signatures: Signatures) -> dict[str, Array]:
    return {f"signatures.{name}": array for name, array in asdict(signatures).items()}


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-logits.clip(-60, 60)))
