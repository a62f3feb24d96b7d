"""Generates the manual's reference pages from the code, and builds its site."""
