keep: needed
inputs:
  images: in/*.bin
steps:
  threshold:
    each: {raw: images}
    python: large.py:threshold
  recolour:
    each: {pixels: threshold}
    python: large.py:recolour
  scramble:
    each: {pixels: recolour}
    python: large.py:scramble
  checksum:
    each: {pixels: scramble}
    python: large.py:checksum
  total:
    all: {checksums: checksum}
    python: large.py:total
outputs:
  result: total
