- id: lockstep-check
  name: lockstep compile --check
  description: Fail when the generated plans and workflows are out of date.
  language: python
  entry: lockstep compile --check
  # A spec can name a policy, a strategy or a skill anywhere in the repository.
  always_run: true
  pass_filenames: false
