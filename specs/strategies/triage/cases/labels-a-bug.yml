description: The ticket gets a label from the list, and no other.
from: ../../../demo/shop
ticket:
  title: Splitting a bill loses a cent
  body: Three people split $10.00 and pay $3.33 each, so the shop is a cent short.
turns:
  - tool: search
    input: {pattern: def split}
  - tool: add_labels
    input: {labels: [bug, ai-generated]}
  - tool: add_labels
    input: {labels: [bug]}
  - summary: split() in bill.py divides with //, which drops the remainder.
expect:
  status: succeeded
  labels: [bug]
  changed: []
