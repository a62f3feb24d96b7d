description: Started on a ticket, it has nothing to review, and calls no model.
from: ../../../demo/shop
ticket: {title: Please review everything}
turns: []
expect:
  status: blocked
  reason: not about a pull request
