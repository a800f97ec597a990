"""The optics of natural water. docs/water.md has the equations and their sources."""
