"""What is recorded of a server's pods, and what became of them during a run from 2000 s to 2100 s."""

import pytest

from aiperf_operator.analysis.server_changes import effect, server_changes, what_changed
from aiperf_operator.api.server import ServerSpec
from aiperf_operator.model.endpoint import endpoint_names
from aiperf_operator.model.server import Server
from aiperf_operator.server.pods import Pod, describe, replicas_of
from aiperf_operator.server.review import Sighting, review
from aiperf_operator.server.target import services_named
from aiperf_runner.outcome import Served
from test.utils.inference import crashed, server_pod

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.unit]

RUN = Served("vllm", "0.11.0", 2000, 2100)
A, B = server_pod("a"), server_pod("b")


def described(*pods):
    return describe([Pod(pod) for pod in pods])


def new(since, name="n"):
    return server_pod(name, revision="r2", ready_since=since, image="vllm/vllm-openai:v2")


@pytest.mark.parametrize(
    ("before", "after", "reasons", "image", "restarts", "was_resized"),
    [
        ([A, B], [A, B], [], "v1", 0, False),
        ([A], [new(2050)], ["ServerRolledOut"], "v1", 0, True),
        ([A, B], [A, new(2050)], ["ServerRolledOut"], "v1", 0, True),
        ([A], [new(1500)], [], "v2", 0, False),  # while the job was queued
        ([A], [new(2200)], [], "v1", 0, False),  # while the results were uploaded
        ([A], [A, new(None)], [], "v1", 0, False),  # it has taken no load yet
        ([A], [A, server_pod("b", ready_since=2050)], ["ReplicasChanged"], "v1", 0, True),
        ([A], [A, server_pod("b", ready_since=1500)], [], "v1", 0, True),
        ([A, B], [A], ["ReplicasChanged"], "v1", 0, True),
        ([A], [server_pod("a", status=crashed(2050, 2))], ["ServerRestarted"], "v1", 2, False),
        (
            [A],
            [server_pod("a", ready_since=None, status=crashed(2099, 0))],
            ["ServerRestarted"],
            "v1",
            1,
            False,
        ),
        ([A], [server_pod("a", status=crashed(1500))], [], "v1", 0, False),
        ([A], [server_pod("a", status=crashed(2200))], [], "v1", 0, False),
    ],
)
def test_only_what_happened_during_the_run_is_a_finding(before, after, reasons, image, restarts, was_resized):
    found = review(described(*before), Sighting(described(*after), list(map(Pod, after)), True), RUN)
    assert [each.reason for each in found.findings] == reasons
    assert (found.server.image[-2:], found.server.restarts, found.was_resized) == (
        image,
        restarts,
        was_resized,
    )
    assert found.server.version == "0.11.0"


def test_a_server_that_cannot_be_read_at_the_end_keeps_its_record_and_claims_no_restarts():
    found = review(described(A), Sighting(), RUN).server
    assert (found.replicas, found.restarts, "could not be read" in found.notes[0]) == (1, None, True)


def test_a_leader_and_its_workers_are_one_replica_with_all_their_gpus():
    def member(group, index, **options):
        labels = {"name": "big", "group-index": str(group), "worker-index": str(index)}
        labels = {f"leaderworkerset.sigs.k8s.io/{name}": value for name, value in labels.items()}
        return server_pod(f"big-{group}-{index}", gpus=8, labels=labels, **options)

    server = described(member(0, 0), member(0, 1), member(1, 0, ready_since=None), member(1, 1))
    assert (server.replicas, server.gpus, str(server.workload)) == (1, 16, "LeaderWorkerSet big")


def test_the_engine_is_described_and_the_port_is_its_proxys():
    pod = server_pod(gpus=1, ports=[])
    proxy = {"name": "proxy", "image": "envoy", "ports": [{"name": "http", "containerPort": 9000}]}
    pod["spec"]["containers"].insert(0, proxy)
    assert describe([Pod(pod, "http")]).image == "vllm/vllm-openai:v1"
    assert replicas_of([Pod(pod, "http")])[0].port == 9000


@pytest.mark.parametrize(
    ("urls", "services"),
    [
        (["http://qwen:8000/v1", "qwen.team.svc.cluster.local:8000"], [("team", "qwen")]),
        (["http://qwen.other.svc.corp.internal/v1"], [("other", "qwen")]),
        (["https://api.models.example/v1"], []),
        (["http://127.1.2.3:8000"], []),
        (["http://qwen:8000", "https://api.models.example"], []),
    ],
)
def test_which_urls_could_be_services(urls, services):
    named = services_named(ServerSpec(), endpoint_names(urls, "team"), "team")
    assert [each.service for each in named] == services


def test_what_changed_is_said_in_one_sentence_however_the_flags_are_spelt():
    args = ["--max_num_batched_tokens", "8192", "--model=qwen", "--max-num-seqs=128"]
    changes = server_changes(described(A), described(server_pod(image="vllm/vllm-openai:v2", args=args)))
    said = what_changed(changes, [effect("time_to_first_token", "p95", 0.31)])
    assert said == "image and --max-num-seqs changed; TTFT p95 is 31% worse"


@pytest.mark.parametrize(
    ("after", "settings"),
    [
        (described(B), []),
        (None, []),
        (Server(engine="vllm", version="1"), []),
        (described(server_pod(status={"imageID": "vllm@sha256:def"})), ["image"]),
        (described(A, B), ["replicas"]),
        (described(server_pod(revision="r2")), ["pod template"]),
    ],
)
def test_only_what_both_runs_know_can_have_changed(after, settings):
    assert [each.setting for each in server_changes(described(A), after)] == settings
