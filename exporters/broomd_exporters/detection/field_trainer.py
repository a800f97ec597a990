"""Trains the field method's networks on scenes that are handed to it, and exports them."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from broomd_exporters.detection.field_lessons import Lessons, Networks
from broomd_exporters.detection.field_networks import CubeNetwork, LineNetwork, LineScorer
from broomd_exporters.detection.field_optimiser import Muon
from broomd_exporters.export import export_graph, load_weights, swap_weights, torch_device, weights_of
from broomd_exporters.runtime import Device
from broomd_sensors.arrays import Array

_SCENES_A_STEP = 6
_LINES_A_STEP = 64
_TEACH_RATE, _ADAPT_RATE = 0.02, 0.005
_PREFIX = "weights."


class Trainer:
    def __init__(self, device: Device) -> None:
        self._device = torch_device(device)
        # Where the hardware lacks bfloat16, torch emulates it many times slower than float32.
        self._bfloat16 = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if self._device.type == "cuda"
            else bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        )

    def fit(
        self,
        lessons: Lessons,
        steps: int,
        seed: int,
        progress: Callable[[float], None],
        start: Networks | None = None,
    ) -> Networks:
        """Train from scratch, or on from `start`, which is left as it is."""
        targets, channels = lessons.cover.shape[-1], lessons.features.shape[-1]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            cube, line = CubeNetwork(channels, targets), LineNetwork(len(lessons.binning), targets)
        line.whiten.copy_(torch.tensor(lessons.whiten))
        modules = nn.ModuleDict(
            {"cube": cube, "lines": LineScorer(line, torch.tensor(lessons.binning), lessons.cell_px)}
        )
        if start:
            load_weights(modules, start.weights, _PREFIX)
        modules.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        rng, optimiser = np.random.default_rng(seed), Muon(modules.parameters())
        features, cover, known, lines, line_cover, line_known = (
            torch.from_numpy(array).to(self._device)
            for array in (
                lessons.features,
                lessons.cover,
                lessons.known,
                lessons.lines,
                lessons.line_cover,
                lessons.line_known,
            )
        )
        departures = line.departures(lines.transpose(1, 2)).transpose(1, 2).contiguous()
        scenes = _batches([features, cover, known], _SCENES_A_STEP, rng)
        rows = _batches([departures, line_cover, line_known], _LINES_A_STEP, rng)
        for step in range(steps):
            for network, batches in ((cube, scenes), (line, rows)):
                inputs, truth, weight = next(batches)
                with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
                    logits = network(inputs)
                functional.binary_cross_entropy_with_logits(logits.float(), truth, weight).backward()
            optimiser.step(
                (_ADAPT_RATE if start else _TEACH_RATE) * min((step + 1) / 10, 1.4 * (1 - step / steps), 1)
            )
            progress((step + 1) / steps)

        modules.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        return Networks(_graphs(modules, lessons, start), weights_of(modules, _PREFIX))


def _batches(arrays: list[Tensor], size: int, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    """From arrays [count, ..., channels], endless batches [size, channels, ...], mirrored and turned."""
    axes = range(1, arrays[0].dim() - 1)
    while True:
        order = torch.from_numpy(rng.permutation(len(arrays[0]))).to(arrays[0].device)
        for chosen in order.split(size):
            mirrored = [axis for axis in axes if rng.random() < 0.5]
            turned = (0, *rng.permutation(axes).tolist(), -1)
            yield [
                array.index_select(0, chosen)
                .flip(mirrored)
                .permute(turned)
                .contiguous()
                .float()
                .movedim(-1, 1)
                for array in arrays
            ]


def _graphs(modules: nn.ModuleDict, lessons: Lessons, start: Networks | None) -> dict[str, bytes]:
    """Exported, or with the weights swapped into the graphs of `start`, which is many times quicker."""
    lines = np.repeat(lessons.lines[:2].transpose(0, 2, 1), lessons.cell_px, axis=2)[:, :, 1:]
    examples: Mapping[str, dict[str, Array]] = {
        "cube": {"features": lessons.features[:1].transpose(0, 3, 1, 2).astype(np.float32)},
        "lines": {"lines": (lessons.binning > 0).T @ lines},
    }
    if start:
        return {name: swap_weights(start.graphs[name], modules[name], examples[name]) for name in examples}
    free = {"features": {2: "rows", 3: "columns"}, "lines": {0: "n", 2: "samples"}}
    outputs = {"cube": ["logits"], "lines": ["scores"]}
    return {name: export_graph(modules[name], examples[name], outputs[name], free) for name in examples}
