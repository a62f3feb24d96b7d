"""What both jobs hold a change to: the paths that it may touch, and the secrets that it may not carry."""
