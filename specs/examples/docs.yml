description: After a merge, propose what the documentation needs to stay true.
on: {push: [src/]}
context: [commits]
limits: {max-open: 1}
stages:
  - write: [docs/, README.md]
    change: optional
    prompt: |
      Find what these commits made untrue or incomplete in the documentation, and correct only that, in the
      style of the page. The first line of your summary is the pull request's title.
outputs: [pull-request]
