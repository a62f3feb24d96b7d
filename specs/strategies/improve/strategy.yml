description: Make one change that betters the `score` command's number and keeps the tests passing.

on:
  schedule: "17 3 * * 1"
  manual: true

# Nobody is there to answer a scheduled run.
deny-tools: [ask_person]

stages:
  - name: improve
    write: source
    until: score-improves
    prompt: |
      Make one change that betters the score and leaves the project's behaviour as it is.

      Read the score command to learn what it stands for, and run it twice to see how much it varies. Then
      find where the most is lost, by profiling or from its output, before you edit anything. Try one idea
      at a time, measure it, and undo it unless the gain is well beyond that variation.

      The number is only a measure. Changing how it is computed, special-casing its inputs, silencing a
      warning or dropping a feature moves it without improving anything. The tests may not cover all that
      you touch, so check the edge cases of the old code against the new. Stop at one gain that a person
      can review in a few minutes; there will be another run.

      If you find no real gain, call `conclude` with what you tried. Otherwise run the tests. The first
      line of your summary is the pull request's title, so keep it short. After it, say why the change
      helps and what it costs, such as memory or clarity.

outputs: [pull-request]
