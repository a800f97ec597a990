"""Target detection."""
