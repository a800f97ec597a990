# A Resonon Pika XC2 on USB, through pypylon. One file serves `broomd run` and `broomd camera`.
# Take references with `broomd ctl dark` and `broomd ctl white`.
camera: {driver: basler, transport: usb}
sensor:
  profile:
    base: pika-xc2
    # These four are placeholders: take them from your camera's calibration report.
    sample_offset: 160
    band_offset: 64
    polynomial_over: bands
    wavelength_polynomial: [388.31, 1.31414, 5.517e-5]
    exposure_ms: 40
    gain_db: 0
    lines_per_s: 20
crop: {nm: [452.8, 692.2]}
detection: {method: rx}
record: {dir: scans}
