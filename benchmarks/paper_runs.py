"""Teaching the paper's method on a simulated scan, and running it through the levels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from broomd.stages.detection import learning
from broomd.stages.detection.method import METHODS, Example, RejectedError
from broomd_exporters.bundle import Bundle
from scenes import Labelled

PAPER = METHODS["paper"]
SEED = 36


def taught_bundle(clear: Labelled, settings: dict[str, Any]) -> Bundle:
    cube = clear.cube
    example = Example(cube, {"target": clear.mask & cube.valid}, ~clear.mask & cube.valid)
    return learning.teach([example], "paper", settings, device="cpu", seed=SEED)


def with_settings(bundle: Bundle, changes: dict[str, Any]) -> Bundle:
    """The same weights under other settings. `changes` is nested as the settings are."""

    def merged(settings: Any, change: Any) -> Any:
        if not isinstance(change, dict):
            return change
        return settings | {key: merged(settings[key], value) for key, value in change.items()}

    settings = merged(bundle.manifest.settings, changes)
    return replace(bundle, manifest=bundle.manifest.model_copy(update={"settings": settings}))


def levels(taught: Bundle, scans: Sequence[Labelled], trainer: Any) -> Iterator[Bundle]:
    """The bundle for each scan, the taught one's first. A rejected level leaves the last weights live."""
    current = taught
    yield current
    for scan in scans[1:]:
        try:
            current = PAPER.load().adapt(taught, current, scan.cube, trainer)
        except RejectedError as error:
            print(f"{scan.name} was rejected: {error}")
        yield current
