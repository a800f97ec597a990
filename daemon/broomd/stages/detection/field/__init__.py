"""The default detector: a network taught on many scenes made from the labelled ones."""
