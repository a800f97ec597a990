"""The service: lines in, maps and metrics out."""
