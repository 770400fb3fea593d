"""A worker pod of a distributed run. It reports to the leader, which alone has an outcome that counts."""

import socket
import time

from aiperf_runner import cgroup
from aiperf_runner.fleet import Membership
from aiperf_runner.outcome import Failure, Outcome, Reason
from aiperf_runner.plan import Fleet
from aiperf_runner.pod import Pod

# From when the leader's pod has an address. Until then it may be waiting for a node, which has no limit.
JOIN_SECONDS = 1800.0
LINGER_SECONDS = 30.0


def work(pod: Pod, fleet: Fleet) -> Outcome:
    membership: Membership | None = None
    try:
        rendered = pod.write_config()
        leader = membership = _join(pod, fleet)
        pod.wait_until(lambda: leader.run_id or leader.dismissed, pod.check)
        if not leader.dismissed:
            pod.start_services(fleet, rendered, leader.run_id)
        while not leader.dismissed:
            pod.check()
            pod.check_services()
            leader.tell(cpuPeriods=cgroup.cpu_periods())
            pod.pause(1)
            for note in pod.plugin.new_notes():
                leader.tell(note=note)
        return Outcome(Reason.FINISHED.value)
    except Failure as failure:
        pod.console.say(str(failure))
        if membership:
            reason = Reason.OOM_KILLED if failure.reason == Reason.OOM_KILLED else Reason.WORKER_LOST
            membership.tell(reason=reason, cause=pod.scrubber.text(str(failure))[:500])
            # The leader's engine needs the records that this pod still holds.
            deadline = time.monotonic() + LINGER_SECONDS
            while not membership.dismissed and time.monotonic() < deadline:
                pod.pause()
        return Outcome(failure.reason.value, pod.scrubber.text(str(failure)))
    finally:
        if membership:
            membership.leave(pod.plugin.new_notes())
        pod.processes.kill()


def _join(pod: Pod, fleet: Fleet) -> Membership:
    pod.console.say(f"joining the leader at {fleet.leader_host}")
    deadline = time.monotonic() + JOIN_SECONDS
    while True:
        pod.check()
        try:
            return Membership(fleet, pod.index, pod.wake)
        except OSError as error:
            if isinstance(error, socket.gaierror) and _cluster_dns_works():
                deadline = time.monotonic() + JOIN_SECONDS
            elif time.monotonic() > deadline:
                advice = "the job's pods need the cluster's DNS, and traffic between them"
                raise Failure(
                    Reason.WORKER_LOST, f"cannot reach the leader pod: {error}; {advice}"
                ) from error
        pod.pause(0.5)


def _cluster_dns_works() -> bool:
    try:
        return bool(socket.getaddrinfo("kubernetes.default.svc", None))
    except socket.gaierror:
        return False
