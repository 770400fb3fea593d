"""What the operator tells the runner. It travels as JSON in the job's ConfigMap, beside the runner."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiperf_runner.measure.cost import Price
from aiperf_runner.measure.window import Load

FIRST_POD_VARIABLE = "AIPERF_RUNNER_FIRST_POD"  # the number of the pod whose completion index is 0
FLEET_PORT = 7070
ENGINE_API_PORT = 9090
STRETCHES_FILE = "stretches.json"  # among the results: the samples that a gate takes
SERIES_FILE = "server_series.json"  # each replica's queue, batch and KV cache over time
UNFINISHED_FILE = "unfinished_requests.jsonl"  # and the requests that the engine left no record of
# A file that `run` uploaded is named in a spec as upload://SHA256/NAME.
UPLOAD_SCHEME = "upload://"
MAX_INPUT_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Fleet:
    """The worker pods of a distributed run. Pod 0 leads and has no workers."""

    leader_host: str
    pods: int
    workers_per_pod: int
    processors_per_pod: int


@dataclass(frozen=True)
class Results:
    url: str
    token_file: str
    expected_bytes: int
    # How long an outage of the results service is waited out: before the load, and after it.
    wait_before: float
    wait_after: float
    authority: str = ""  # the certificate of the service's own CA, as PEM


@dataclass(frozen=True)
class Phase:
    name: str
    measured: bool
    requests: int | None = None
    # Set only if nothing but the load generator itself could keep requests from leaving at this rate.
    steady_rate: float | None = None
    load: Load = field(default_factory=Load)


@dataclass(frozen=True)
class Replica:
    """One ready pod of the server, as it was at the launch."""

    name: str
    namespace: str
    node: str
    ip: str
    port: int | None  # where it serves: the Service's target port
    gpus: int = 0


@dataclass(frozen=True)
class Plan:
    namespace: str
    name: str
    uid: str
    epoch: int
    config: dict[str, Any]  # for `aiperf profile --config`
    phases: list[Phase]
    endpoint_wait: float  # 0 skips the check
    stall_seconds: float  # 0 never gives up
    grace_seconds: float  # from SIGTERM to SIGKILL
    metrics: list[str] = field(default_factory=list)  # that the outcome must hold, with every statistic
    limited: list[str] = field(default_factory=list)  # as TAG.STAT: what it holds even if it is short of room
    judges_steady: bool = True
    secret_variables: list[str] = field(default_factory=list)
    secret_paths: list[str] = field(default_factory=list)  # where Secrets are mounted
    prompts_are_marked: bool = False  # the engine makes each prompt unique
    fresh_seed: bool = False
    exact_lengths: bool = False  # answers are to be as long as asked; otherwise that length is a ceiling
    either_length_field: bool = False  # the user has not chosen between max_tokens and max_completion_tokens
    digest_latencies: bool = False  # too many inter-chunk latencies to keep each one in memory
    results: Results | None = None
    fleet: Fleet | None = None
    replicas: list[Replica] = field(default_factory=list)  # empty if the server's pods are not known
    price: Price | None = None
    has_inputs: bool = False  # rows of the user's, or uploaded files; only then is their code shipped

    @staticmethod
    def read(path: Path) -> "Plan":
        fields = json.loads(path.read_bytes())
        fields["phases"] = [Phase(**phase | {"load": Load(**phase["load"])}) for phase in fields["phases"]]
        fields["results"] = fields["results"] and Results(**fields["results"])
        fields["fleet"] = fields["fleet"] and Fleet(**fields["fleet"])
        fields["replicas"] = [Replica(**replica) for replica in fields["replicas"]]
        fields["price"] = fields["price"] and Price(**fields["price"])
        return Plan(**fields)
