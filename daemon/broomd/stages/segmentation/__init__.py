"""Surface segmentation: running, checking and training class models. No torch here."""
