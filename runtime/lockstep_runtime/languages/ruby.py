"""Ruby. `init` does not know it, so its spec names `test` and `reports`."""

from lockstep_runtime.languages.language import Language

LANGUAGE = Language(test_files=("*_spec.rb",), runner_config=(".rspec",), installations=("lib/ruby",))
