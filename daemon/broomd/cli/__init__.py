"""The `broomd` command. Each command imports its own needs, so that start-up stays short."""
