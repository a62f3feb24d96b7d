description: On /address, push a commit for a pull request's open review threads.
on: {command: /address}
context: [reviews, diff]
stages:
  - write: any
    change: optional
    until: tests-pass
    prompt: |
      Do what the open review comments ask. Where you think that one is mistaken, leave the code and say why.
      Start your summary with a line for the commit's subject, then say what became of each comment.
outputs: [push, comment]
