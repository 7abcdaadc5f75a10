# The work of commands.yaml, written so that every activation needs a real shell.
inputs:
  texts: in/*.txt
steps:
  upper:
    each: {text: texts}
    run: if [[ -s $text ]]; then tr a-z A-Z < "$text"; fi
  count:
    each: {text: upper}
    run: if [[ -s $text ]]; then wc -c < "$text"; fi
  total:
    all: {counts: count}
    run: xargs cat < "$counts.list" | awk '{ s += $1 } END { print s }'
outputs:
  result: total
