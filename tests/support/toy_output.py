"""A toy output, written as a real one would be: it posts a checklist on the run's ticket."""

from lockstep_runtime.formats import Frozen
from lockstep_runtime.outputs.interfaces import BadRequest
from lockstep_runtime.outputs.output import StagedOutput


class Task(Frozen, frozen=True, forbid_unknown_fields=True):
    text: str


class Checklist(StagedOutput[Task]):
    name = "toy-checklist"
    item_type = Task
    tool = "toy_add_task"
    needs_ticket = True

    def writes_to_ticket(self, plan):
        return True

    def limit(self, plan):
        return 2

    def stage(self, staging, text: str) -> str:
        """Add a task to the ticket's checklist."""
        if len(staging.items) >= self.limit(staging.plan):
            raise BadRequest("The checklist is full.")
        staging.add(Task(text))
        return "Staged. It is posted when the run ends."

    def problems(self, plan, subject, items):
        if not all(task.text.strip() for task in items):
            yield "it has an empty task"

    def publish(self, publisher, handoff):
        if rows := [f"- [ ] {publisher.markdown(task.text, 200)}" for task in self.items(handoff)]:
            with publisher.step("post the checklist", essential=True):
                job = publisher.job
                job.forge.comment(publisher.approval.number, "\n".join(rows), f"{job.run}:checklist")


OUTPUT = Checklist()
