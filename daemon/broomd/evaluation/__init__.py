"""Scoring maps against truth."""
