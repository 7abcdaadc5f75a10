# The work of commands.yaml, with a condition, a loop, a substitution and arithmetic.
# The peers run the same text with sh, joining its lines with `;`.
inputs:
  texts: in/*.txt
steps:
  upper:
    each: {text: texts}
    run: if [ -s "$text" ]; then tr a-z A-Z < "$text"; fi
  count:
    each: {text: upper}
    run: |
      sum=0
      for file in "$text"; do sum=$((sum + $(wc -c < "$file"))); done
      echo "$sum"
  total:
    all: {counts: count}
    run: xargs cat < "$counts.list" | awk '{ s += $1 } END { print s }'
outputs:
  result: total
