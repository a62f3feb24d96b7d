"""A model server on loopback that replays a script. The demo and `lockstep test` run against it."""

from lockstep.scripted.server import ScriptedModel, Turn

__all__ = ["ScriptedModel", "Turn"]
