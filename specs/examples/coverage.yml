description: Raise test coverage a little each week.
on: {schedule: "17 3 * * 2", manual: true}
score: make -s coverage  # any command whose last line is the percentage
limits: {max-open: 1}
deny-tools: [ask_person]
stages:
  - write: tests
    until: score-improves
    prompt: |
      Find the untested behaviour that would hurt most if it broke, and test it through the public interface.
      Each test must assert a result that you worked out from what the code is meant to do. If one shows a
      bug, leave it out and say so. The first line of your summary is the pull request's title.
outputs: [pull-request]
