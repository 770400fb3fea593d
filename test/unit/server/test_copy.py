"""Changing a server's settings, and what a copy keeps of its original."""

import json
import shlex
from random import Random

import pytest

from aiperf_operator.api.tuning import CopyOf
from aiperf_operator.model.tuning import Fate
from aiperf_operator.server.copy import Terms, check_can_be_copied, copy_job
from aiperf_operator.server.copy_health import Trouble, explained, trouble_of
from aiperf_operator.server.flags import CannotEdit, flag_value, spelt_out, with_flag, with_variable
from aiperf_operator.server.original import CannotCopy, Change, Original
from aiperf_operator.server.patches import difference, merged
from test.utils.tuning import BATCH, COPY_OF, workload

pytestmark = [pytest.mark.gpu_0, pytest.mark.unit, pytest.mark.pre_merge]

SWEEP = {"metadata": {"namespace": "team", "name": "tune", "uid": "0123456789"}}


def original(**fields):
    return Original(CopyOf.model_validate(COPY_OF), workload(**fields))


def shell(line):
    return {"command": ["/bin/sh", "-c"], "args": [line]}


@pytest.mark.parametrize(
    ("before", "flag", "value", "after"),
    [
        ("m --a 1 --b 2", "--a", 5, "m --a 5 --b 2"),
        ("m --a=1 --b 2", "--a", 0.5, "m --a=0.5 --b 2"),
        ("m --a_b 1 --a-b=2", "--a-b", 5, "m --a_b 5 --a-b=5"),
        ("m --ab 1", "--a", 5, "m --ab 1 --a 5"),
        ("m -np 4", "--parallel", 8, "m -np 8"),
        ("m --a -1", "--a", 5, "m --a 5"),
        ("--eager m", "--eager", False, "m"),
        ("--eager m", "--eager", True, "--eager m"),
        ("m --a 1", "--eager", True, "m --a 1 --eager"),
        ("m --a 1", "--eager", False, "m --a 1"),
        ("m --a 1 --b 2", "--a", False, "m --b 2"),
        ("m --cache=true", "--cache", False, "m --cache=false"),
        ("m --a 1", "--spec", {"n": 3}, """m --a 1 --spec '{"n":3}'"""),
        ("m --a 1", "--a", "x; reboot", "m --a 'x; reboot'"),
    ],
)
def test_a_flag_is_set_alike_in_args_and_in_a_shell_line(before, flag, value, after):
    assert with_flag({"args": shlex.split(before)}, flag, value) == {"args": shlex.split(after)}
    (line,) = with_flag(shell(f"vllm serve {before}"), flag, value)["args"]
    assert shlex.split(line) == ["vllm", "serve", *shlex.split(after)]


SCRIPT = """set -e  # don't stop
pip install x --max-num-seqs 1 && export MODE=a
exec vllm serve "$MODEL" \\
  --max-num-seqs $(SEQS) --name "$(echo a b)" \\
  --port ${PORT:-8000} 2>&1 | tee log
"""


def test_only_the_servers_own_statement_is_edited():
    assert with_flag(shell(SCRIPT), BATCH, 8) == shell(SCRIPT.replace("$(SEQS)", "8"))
    assert with_flag(shell(SCRIPT), "--new", 1) == shell(SCRIPT.replace(" 2>&1", " --new 1 2>&1"))
    edited = with_variable(shell(SCRIPT), "MODE", "b c")
    assert edited == shell(SCRIPT.replace("MODE=a", "MODE='b c'")) | {
        "env": [{"name": "MODE", "value": "b c"}]
    }


def test_a_flag_that_the_shell_passes_on_is_edited_where_it_stands():
    container = {"command": ["sh", "-c", 'vllm serve "$@"', "--"], "args": [BATCH, "4"]}
    assert with_flag(container, BATCH, 8) == container | {"args": [BATCH, "8"]}


@pytest.mark.parametrize(
    "container",
    [{}, shell("./start.sh"), shell("vllm serve 'open"), {"command": ["python", "-c", "serve()"]}],
)
def test_what_cannot_be_edited_safely_is_refused(container):
    with pytest.raises(CannotEdit):
        with_flag(container, BATCH, 8)


def test_any_value_reaches_the_server_as_one_word():
    random = Random(1)
    for _ in range(300):
        value = "x" + "".join(random.choices(" '\"\\;|&$`()#\n{}=é*", k=random.randrange(8)))
        edited = with_flag(
            shell(random.choice((SCRIPT, "vllm serve m --max-num-seqs=1; sleep 1"))), BATCH, value
        )
        assert flag_value(edited, BATCH) == value
        assert spelt_out(edited)[-1] in ("log", "1")


def test_a_patch_and_a_flag_move_together():
    source = original(
        resources={"limits": {"nvidia.com/gpu": "1"}, "requests": {"nvidia.com/gpu": "1", "cpu": "2"}}
    )
    patch = {"containers": [{"name": "engine", "resources": {"limits": {"nvidia.com/gpu": 2}}}]}
    spec = source.changed(Change({"-tp": 2}, patches=(patch,)))
    (container,) = spec["containers"]
    assert container["resources"]["requests"] == {"nvidia.com/gpu": "2", "cpu": "2"}
    assert container["args"][-2:] == ["-tp", "2"]
    assert merged(source.spec, difference(source.spec, spec)) == spec
    with pytest.raises(CannotCopy, match="names a container vllm, which the Deployment qwen lacks"):
        source.changed(Change(patches=({"containers": [{"name": "vllm", "args": []}]},)))


def test_a_variable_from_a_config_map_is_replaced_whole():
    source = original(env=[{"name": "MODE", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}])
    patch = json.loads(source.patch_to(source.changed(Change(env={"MODE": 1}))))
    env = [{"name": "MODE", "valueFrom": None, "value": "1"}]
    assert patch["spec"]["template"]["spec"] == {"containers": [{"name": "engine", "env": env}]}


@pytest.mark.parametrize(
    ("container", "is_shown"),
    [
        ({"args": ["--api-key", "hunter2"]}, False),
        ({"args": ["--api-key", "$(KEY)", "--max-num-batched-tokens", "8192"]}, True),
        (shell("HF_TOKEN=hunter2 vllm serve m"), False),
        (shell("git clone https://me:hunter2@host/m; vllm serve m"), False),
        (shell('HF_TOKEN=$TOKEN vllm serve m --api-key="${KEY}"'), True),
    ],
)
def test_no_patch_repeats_a_credential(container, is_shown):
    source = original(**container)
    assert (source.patch_to(source.changed(Change({BATCH: 8}))) is not None) == is_shown


def test_a_copy_cannot_be_taken_for_the_original_or_harm_it():
    pod = {"hostNetwork": True, "hostIPC": True, "priorityClassName": "high", "readinessGates": [{}]}
    source = original(pod=pod, ports=[{"containerPort": 8001, "hostPort": 8001}], lifecycle={"preStop": {}})
    copy = copy_job(SWEEP, 3, source, source.spec, Terms(8001, 100))["spec"]["template"]
    assert all(label.startswith("aiperf.nvidia.com/") for label in copy["metadata"]["labels"])
    assert not copy["spec"].keys() & pod.keys()
    (container,) = copy["spec"]["containers"]
    assert (container["ports"], container["lifecycle"]) == ([{"containerPort": 8001}], {})
    assert container["volumeMounts"][0]["mountPath"] == "/dev/shm"
    assert container["readinessProbe"]["tcpSocket"] == {"port": 8001}
    assert "volumeMounts" not in source.spec["containers"][0]


def test_a_shared_resource_claim_is_refused():
    source = original(pod={"resourceClaims": [{"name": "gpu", "resourceClaimName": "live"}]})
    with pytest.raises(CannotCopy, match="would share the devices"):
        check_can_be_copied(source, source.spec, None)


@pytest.mark.parametrize(
    ("container", "port"),
    [
        ({"args": ["--port=9000"]}, 9000),
        (
            {
                "ports": [{"containerPort": 9090}, {"name": "api", "containerPort": 81}],
                "readinessProbe": {"httpGet": {"port": "api"}},
            },
            81,
        ),
        ({"ports": [{"containerPort": 9090}, {"name": "http", "containerPort": 81}]}, 81),
        ({"ports": [], "image": "lmsysorg/sglang"}, 30000),
    ],
)
def test_the_port_is_found(container, port):
    source = original(**container)
    assert source.port(source.spec) == port


@pytest.mark.parametrize(
    ("log", "fate", "line"),
    [
        (
            "\x1b[31mValueError: No available memory.\x1b[0m\nRuntimeError: See root cause above",
            Fate.OUT_OF_MEMORY,
            "ValueError: No available memory.",
        ),
        (
            "INFO Available KV cache memory: 3 GiB\nKeyError: 'x'\nTypeError: later\nbye",
            Fate.CRASHED,
            "KeyError: 'x'",
        ),
        (
            "usage: vllm\nvllm: error: unrecognized arguments: --api-key hunter2",
            Fate.CRASHED,
            "vllm: error: unrecognized arguments: --api-key <redacted>",
        ),
        (
            "OSError: 401 for Bearer hunter2 at https://a:hunter2@b/c",
            Fate.CRASHED,
            "OSError: 401 for Bearer <redacted> at https://<redacted>@b/c",
        ),
        ("loading\nstill loading\n", Fate.CRASHED, "still loading"),
    ],
)
def test_the_line_that_says_why_is_picked(log, fate, line):
    assert explained(Trouble(Fate.CRASHED, "it exited"), log) == Trouble(fate, f"it exited: {line}")


def test_an_eviction_says_nothing_of_the_setting():
    killed = {"name": "engine", "state": {"terminated": {"exitCode": 137}}}
    pod = {"metadata": {}, "status": {"phase": "Failed", "containerStatuses": [killed]}}
    assert trouble_of({"metadata": {}}, pod, "engine", True).fate is Fate.CRASHED
    pod["status"]["conditions"] = [{"type": "DisruptionTarget", "status": "True"}]
    assert trouble_of({"metadata": {}}, pod, "engine", True).fate is Fate.LOST
