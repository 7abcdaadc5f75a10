keep: needed
inputs:
  lines: {lines: in/records.jsonl}
steps:
  parse:
    each: {line: lines}
    python: small.py:parse
  shout:
    each: {record: parse}
    python: small.py:shout
  measure:
    each: {record: shout}
    python: small.py:measure
  total:
    all: {values: measure}
    python: small.py:total
outputs:
  result: total
