inputs:
  texts: in/*.txt
steps:
  upper:
    each: {text: texts}
    run: tr a-z A-Z < "$text"
  count:
    each: {text: upper}
    run: wc -c < "$text"
  total:
    all: {counts: count}
    run: xargs cat < "$counts.list" | awk '{ s += $1 } END { print s }'
outputs:
  result: total
