"""Talking to the model: the conversation, what it may cost, and the call itself."""
