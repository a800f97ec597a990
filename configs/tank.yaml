# A Resonon Pika XC2 over a tank: 1000-line scans, cropped to 800 x 800 pixels and 181 bands.
sensor: {profile: pika-xc2}
crop:
  lines: [100, 900]
  samples: [600, 1400]
  nm: [452.8, 692.2]
detection:
  model: brick  # made by: broomd teach L0.hdr --mask L0_mask.png --config tank.yaml --out brick
record:
  dir: scans  # under systemd: /var/lib/broomd/NAME/scans
