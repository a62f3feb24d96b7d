"""What the two jobs run. It reads plans, never specs."""

__version__ = "0.1.0"
