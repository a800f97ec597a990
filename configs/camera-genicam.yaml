# A Specim FX10, through harvesters. One file serves `broomd run` and `broomd camera`.
# Take references with `broomd ctl dark` and `broomd ctl white`.
camera:
  driver: genicam
  producer: /opt/gentl/producer.cti  # from your GigE Vision or frame grabber software
sensor:
  profile:
    base: fx10
    # These three are placeholders: take them from your camera's calibration report.
    sample_offset: 0
    band_offset: 0
    wavelength_polynomial: [397.0111, 1.3075794, 1.152053e-4]
    exposure_ms: 15
    lines_per_s: 50
crop: {nm: [450, 700]}
detection: {method: rx}
record: {dir: scans}
