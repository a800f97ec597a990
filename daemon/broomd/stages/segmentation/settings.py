"""The config's `segmentation` section."""

from pydantic import Field

from broomd_sensors.settings import RelativePath, Settings

DRIFT_LIMIT = 2.5


class SegmentationSettings(Settings):
    model: RelativePath
    """Made by `broomd train-segmenter`."""
    tta: bool = False
    """Let the eight flips and rotations of each cube vote, at eight times the cost."""
    drift_limit: float = Field(default=DRIFT_LIMIT, gt=0)
    """Raise `input_drift` when a band lies more training deviations than this from what the model knows."""
