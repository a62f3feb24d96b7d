"""The words with which a pull request or a commit closes a ticket."""

# The start of a regular expression, which ignores letter case.
CLOSING_WORD = r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)"
