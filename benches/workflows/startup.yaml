steps:
  one:
    run: echo 1
outputs:
  result: one
