"""Segmentation networks and their training. `recipe`, `scenes` and `scores` load no torch."""
