"""From light to reflectance: files, profiles, references, correction and the line protocol."""
