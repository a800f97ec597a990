"""Simulated scans of objects in murky water, with their references and their truth. Start at `scenarios`."""
