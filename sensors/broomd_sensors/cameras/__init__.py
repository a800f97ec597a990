"""Sources of lines: live cameras, and the files that vendors' software writes."""
