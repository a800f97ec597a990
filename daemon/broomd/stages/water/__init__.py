"""Absorption and backscattering for every pixel. docs/water.md is the manual."""
