"""The analyses that run on each cube."""
