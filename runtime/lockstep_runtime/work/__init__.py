"""The work job: it holds the model key, and only reads the forge."""
