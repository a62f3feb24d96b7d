description: A question gets an answer, and no change.
from: ../../../demo/shop
entry: {test: python3 check.py, reports: [junit.xml]}
ticket: {title: Splitting a bill}
comment: /lockstep what happens to the remainder?
turns:
  - tool: read_file
    input: {path: bill.py}
  - summary: split() drops it.
expect:
  status: succeeded
  changed: []
