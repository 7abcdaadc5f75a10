# Splits texts into paragraphs, drops repeated ones, and finds each text's keywords by tf-idf.
name: corpus

params:
  top: 2

inputs:
  texts: "texts/{title}.txt"

steps:
  paragraph:
    each: {text: texts}
    python: words.py:split

  unique:
    group: {copies: paragraph}
    by: digest
    python: words.py:first_copy

  counts:
    group: {paragraphs: unique}
    by: title
    python: words.py:count

  rarity:
    each: {counts: counts}
    python: words.py:Rarity

  keywords:
    each: {counts: counts}
    with: {rarity: rarity}
    python: words.py:keywords

outputs:
  keywords.csv: keywords
