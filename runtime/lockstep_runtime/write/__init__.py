"""The write job: it holds the write token, and runs no model and none of the model's code."""
