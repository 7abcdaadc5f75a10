# The work of commands.yaml, with a pipe in one step and two lines in the other.
# The peers run the same text with sh, joining its lines with `;`.
inputs:
  texts: in/*.txt
steps:
  upper:
    each: {text: texts}
    run: cat "$text" | tr a-z A-Z
  count:
    each: {text: upper}
    run: |
      grep -q . "$text"
      wc -c < "$text"
  total:
    all: {counts: count}
    run: xargs cat < "$counts.list" | awk '{ s += $1 } END { print s }'
outputs:
  result: total
