# `records` is the example of the levada-filter crate.
inputs:
  lines: {lines: in/records.jsonl}
steps:
  parse:
    each: {line: lines}
    filter: ./records parse
  shout:
    each: {record: parse}
    filter: ./records shout
  measure:
    each: {record: shout}
    filter: ./records measure
  total:
    all: {values: measure}
    filter: ./records total
    ext: .txt
outputs:
  result: total
