"""What the lookups of a job's server mean for the job: at its launch, and at its end."""

from aiperf_operator.analysis.cost import cost_unknown, per_hour
from aiperf_operator.api.base import parse
from aiperf_operator.api.cost import Cost
from aiperf_operator.api.job_spec import AIPerfJobSpec
from aiperf_operator.controllers.job.observer import Observation
from aiperf_operator.controllers.job.status import Draft, Ending, Obstacle
from aiperf_operator.model.findings import Finding
from aiperf_operator.model.server import with_notes
from aiperf_operator.server.review import Sighting, review
from aiperf_runner.measure.activity import Activity
from aiperf_runner.outcome import Reason, Served
from controller_runtime.meta import parse_time


def depends_on_lookup(spec: AIPerfJobSpec) -> bool:
    return spec.server is not None or (spec.cost is not None and per_hour(spec.cost, None) is None)


def reason_to_wait(spec: AIPerfJobSpec, found: Sighting) -> Obstacle | Ending | None:
    if not (unfinished := found.unfinished):
        return None
    if spec.server and spec.server.wait_for_rollout:
        if unfinished.has_failed:
            return Ending("RolloutFailed", f"no load was sent, as {unfinished.message}")
        message = f"no load is sent until the server's rollout is over: {unfinished.message}"
        return Obstacle("RolloutNotOver", message, "Server", spec.server.rollout_timeout_seconds)
    # The pod would wait for the endpoint anyway, but with a price that is already fixed.
    if found.was_read and spec.cost and per_hour(spec.cost, None) is None and not spec.skip_endpoint_check:
        message = f"{unfinished.message}, and spec.cost needs to count its replicas"
        return Obstacle(Reason.ENDPOINT_UNREACHABLE, message, "Server", spec.endpoint_ready_timeout_seconds)
    return None


def record_server(seen: Observation, draft: Draft, served: Served) -> list[Finding]:
    """Brings `status.server` up to the run's end, and returns what befell the server meanwhile."""
    status, launch, cost = draft.status, draft.status.server, seen.job.spec.cost
    if not served.first_request_at and status.start_time:  # a pod from before an upgrade
        served = Served(first_request_at=parse_time(status.start_time), last_answer_at=draft.now)
    found = review(launch, seen.sighting or Sighting(), served)
    status.server = found.server
    unknown = cost and cost_unknown(parse(Cost, cost), launch, found.was_resized)
    return [*found.findings, *([unknown] if unknown else [])]


def note_what_was_not_read(draft: Draft, seen: Activity | None) -> None:
    if seen and (notes := [note for note in (seen.note, seen.gpu_note) if note]):
        draft.status.server = with_notes(draft.status.server, *notes)
