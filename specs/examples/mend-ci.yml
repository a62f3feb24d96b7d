description: When CI fails on any branch of this repository, push what mends it.
use: mend
on: {ci-failed: CI}  # your workflow's `name`
