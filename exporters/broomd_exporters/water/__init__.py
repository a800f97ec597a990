"""The networks that estimate water properties, their training, and their shipped weights."""
