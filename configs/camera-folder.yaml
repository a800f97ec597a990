# A rig run by Spectronon, Lumo or Headwall software. One file serves `broomd run` and `broomd camera`.
camera:
  folder: incoming  # where that software saves its captures
  ignore: ["*REFLECTANCE_*", "*_rd.hdr", "*_rf.hdr", "*_or.hdr"]  # its processed copies of them
detection: {method: rx}
