# Slow steps that note their start and end in a ledger, by which the benchmark times its kill.
params:
  ledger: /dev/null
inputs:
  texts: in/*.txt
steps:
  upper:
    each: {text: texts}
    run: |
      echo "start upper/$key" >> "$ledger"
      sleep 0.05
      tr a-z A-Z < "$text"
      echo "finish upper/$key" >> "$ledger"
  count:
    each: {text: upper}
    run: |
      echo "start count/$key" >> "$ledger"
      sleep 0.05
      wc -c < "$text"
      echo "finish count/$key" >> "$ledger"
  total:
    all: {counts: count}
    run: xargs cat < "$counts.list" | awk '{ s += $1 } END { print s }'
outputs:
  result: total
