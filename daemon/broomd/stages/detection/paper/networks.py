"""Running the method's ONNX graphs on a cube."""

from collections.abc import Mapping

import numpy as np

from broomd.stages.detection.autoencoder import in_blocks
from broomd_exporters.detection.paper_schedules import CONTEXT_CENTRE_PX, CONTEXT_PATCH_PX
from broomd_exporters.runtime import Device, Graph
from broomd_sensors.arrays import Floats


class Networks:
    def __init__(self, graphs: Mapping[str, bytes], device: Device) -> None:
        self._graphs = {name: Graph(content, device, threads=1) for name, content in graphs.items()}

    def abundance(self, spectra: Floats) -> Floats:
        """The target's, [pixels], in [pixels, bands]."""
        return self._graphs["lines"](lines=np.ascontiguousarray(spectra.T[None]))[0][0]

    def measures(self, values: Floats, gain: Floats, linear: Floats, quadratic: Floats) -> Floats:
        """[2 + k + j, lines, samples]: abundance in x, abundance in gain·x, linear·x and quadratic·x².

        x is each spectrum of [lines, bands, samples], `gain` is [lines, samples], and the others are
        [k, bands] and [j, bands].
        """
        maps = np.empty((2 + len(linear) + len(quadratic), *gain.shape), np.float32)
        rows = {"linear": linear.astype(np.float32), "quadratic": quadratic.astype(np.float32)}

        def measure(block: slice) -> None:
            result = self._graphs["measures"](lines=values[block], gain=gain[block, None], **rows)
            maps[:, block] = result[0].transpose(1, 0, 2)

        in_blocks(measure, gain.shape)
        return maps

    def residuals(self, values: Floats, gain: Floats) -> Floats:
        """[lines, samples]: how badly gain·x is reconstructed, for [lines, bands, samples]."""
        errors = np.empty(gain.shape, np.float32)

        def reconstruct(block: slice) -> None:
            errors[block] = self._graphs["residuals"](lines=values[block] * gain[block, None])[0]

        in_blocks(reconstruct, gain.shape)
        return errors

    def field(self, intensity: Floats) -> Floats:
        """[side, side] to [side, side]."""
        return self._graphs["field"](intensity=intensity[None, None])[0][0, 0]

    def context_errors(self, patches: Floats) -> Floats:
        """[down, across, channels, 21, 21] to each centre's mean absolute error, [down, across, 5, 5]."""
        errors = np.empty((*patches.shape[:2], CONTEXT_CENTRE_PX, CONTEXT_CENTRE_PX), np.float32)

        def guess(block: slice) -> None:
            batch = np.ascontiguousarray(patches[block]).reshape(-1, *patches.shape[2:])
            error = np.abs(self._graphs["context"](patches=batch)[0]).mean(axis=1)
            errors[block] = error.reshape(errors[block].shape)

        in_blocks(guess, (patches.shape[0], patches.shape[1] * CONTEXT_PATCH_PX**2))
        return errors
