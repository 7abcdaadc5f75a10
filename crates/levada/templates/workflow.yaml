# yaml-language-server: $schema=levada.schema.json
params:
  top: 5

inputs:
  texts: texts/*.txt

steps:
  # A command, run once for each text. What it prints is its output.
  lower:
    each: {text: texts}
    run: tr A-Z a-z < "$text"

  # A Python function, called once for each of those outputs.
  count:
    each: {text: lower}
    python: filters.py:count_words

  # Another, called once with all the counts.
  commonest:
    all: {counts: count}
    python: filters.py:commonest

outputs:
  counts: count
  commonest: commonest
