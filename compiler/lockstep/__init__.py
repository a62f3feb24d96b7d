"""Specs and policies in, plans and workflows out; and the command line."""
