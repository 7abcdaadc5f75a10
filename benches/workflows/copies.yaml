# Moves many bytes and computes little.
name: copies
inputs:
  blocks: blocks/*.bin
steps:
  doubled:
    each: {block: blocks}
    run: cat "$block" "$block" > doubled.bin
    out: doubled.bin
  halves:
    each: {block: doubled}
    run: split -n 2 --additional-suffix .bin "$block" half-
    out: "half-*.bin"
  sum:
    each: {half: halves}
    run: cksum < "$half"
  sums:
    all: {sums: sum}
    run: xargs cat < "$sums.list"
outputs:
  sums: sums
