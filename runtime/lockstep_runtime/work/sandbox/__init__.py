"""Where everything that the model wrote or chose is run."""
