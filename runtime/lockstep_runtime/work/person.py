"""Whoever watches a run. In CI nobody does, which is what this class plays."""

from collections.abc import Sequence

from lockstep_runtime.job.steps import Step


class Person:
    is_present = False

    def see(self, step: Step) -> None:
        pass

    def said(self) -> Sequence[str]:
        """All that they have interjected so far."""
        return ()

    def answer(self, question: str) -> str | None:
        """None parks the run."""
        return None

    def review(self, summary: str, patch: str) -> str | None:
        """What they want changed, or None to propose it. To drop it, this raises `Ended`."""
        return None
