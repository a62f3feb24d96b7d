"""What a change to a repository means for the rules that its runs obey."""
