"""Scores of a class map against labels, pooled over pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from broomd_sensors.arrays import Array, Floats


@dataclass(frozen=True)
class Confusion:
    counts: Array
    """[true code, predicted code]. Row 0, the unlabelled pixels, is empty."""

    @classmethod
    def of(cls, truth: Array, predicted: Array, codes: int) -> Self:
        """For two arrays of one shape, whose values are below `codes`."""
        pairs = truth[truth > 0].astype(np.intp) * codes + predicted[truth > 0]
        return cls(np.bincount(pairs, minlength=codes * codes).reshape(codes, codes))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.counts + other.counts)

    @property
    def iou(self) -> Floats:
        """[codes]; NaN for a class that the labels do not have."""
        hits, true, predicted = self.counts.diagonal(), self.counts.sum(axis=1), self.counts.sum(axis=0)
        return hits / np.where(true > 0, true + predicted - hits, np.nan)

    @property
    def f1(self) -> Floats:
        return 2 * self.iou / (1 + self.iou)

    @property
    def miou(self) -> float:
        return float(np.nanmean(self.iou))

    @property
    def macro_f1(self) -> float:
        return float(np.nanmean(self.f1))

    @property
    def accuracy(self) -> float:
        return float(self.counts.trace() / self.counts.sum())
