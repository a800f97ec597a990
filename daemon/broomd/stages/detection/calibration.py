"""What labelled pixels say about scores: where to put the threshold, and whether new weights will do."""

import numpy as np

from broomd.stages.detection.method import RejectedError
from broomd_sensors.arrays import Floats


def best_f1_threshold(target: Floats, background: Floats) -> tuple[float, float]:
    """The threshold with the highest F1, and that F1, from the scores of [target] and [background] pixels.

    Section 4.2: pixels that score the threshold or more are the target, and a tie goes to the highest.
    """
    target, background = np.sort(target, axis=None), np.sort(background, axis=None)
    # Between two target scores a lower threshold only adds false alarms, so the best is at one of them.
    candidates = np.unique(target)[::-1]
    hits = len(target) - np.searchsorted(target, candidates)
    false_alarms = len(background) - np.searchsorted(background, candidates)
    f1 = 2 * hits / (hits + false_alarms + len(target))
    best = int(np.argmax(f1))
    return float(candidates[best]), float(f1[best])


def separation(target: Floats, background: Floats) -> float:
    """The chance that a [target] score beats a [background] score, a tie counting half: the AUROC."""
    target, background = np.ravel(target), np.sort(background, axis=None)
    beaten = np.searchsorted(background, target, "left") + np.searchsorted(background, target, "right")
    return float(beaten.mean() / (2 * len(background)))


def check_held_out(target: Floats, background: Floats, taught_separation: float, max_loss: float) -> float:
    """Return the `separation` that adapted weights give held-out taught pixels, or raise RejectedError.

    `target` and `background` are those pixels' scores under the new weights, and `taught_separation` is
    what the taught weights gave the same pixels.
    """
    if not (np.isfinite(target).all() and np.isfinite(background).all()):
        raise RejectedError("the adapted weights give scores that are not finite on held-out taught pixels")
    adapted = separation(target, background)
    if adapted < taught_separation - max_loss:
        raise RejectedError(
            f"on held-out taught pixels the adapted weights have an AUROC of {adapted:.3f}, against "
            f"{taught_separation:.3f} when taught; a loss of at most {max_loss:g} is allowed"
        )
    return adapted
