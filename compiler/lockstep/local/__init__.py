"""What works on one checkout: its first spec, its generated files, its health, and runs on this machine."""
