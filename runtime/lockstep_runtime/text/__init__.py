"""Text on its way to a person or a model: cut to size, and harmless in a log."""
