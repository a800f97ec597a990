# Reflectance and anomaly maps from any camera, with nothing to teach. The sender supplies the references.
detection: {method: rx}
