"""How a copy of a server is doing, by its Job and its pod, and what its log says went wrong."""

import re
from dataclasses import dataclass
from itertools import pairwise, starmap

from aiperf_operator.model.tuning import Fate
from aiperf_operator.server.pods import Pod
from aiperf_operator.server.secrets import Redactor, is_secret
from controller_runtime import Object
from controller_runtime.meta import condition_is_true, find_condition, is_deleting, parse_time, status_of

MAX_LINE = 400
# A container that waits for one of these reasons is given this long, and not the time to load a model.
STUCK_SECONDS = 90
_STUCK = (
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
)

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|(not enough|no available|insufficient) (gpu )?memory|free memory .*less than"
    r"|available KV cache memory|(failed|unable) to allocate|bad_alloc",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(r"\w(Error|Exception): \S")
_ONLY_A_NAME = re.compile(r"--[a-z-]+|[A-Za-z_]+:")
_ERROR = re.compile(r"\b(error|fatal|panic)\b", re.IGNORECASE)
_POINTS_ELSEWHERE = re.compile(r"root cause|see (stack trace|above)|exiting due to", re.IGNORECASE)


@dataclass(frozen=True)
class Trouble:
    fate: Fate
    message: str
    container: str = ""  # whose log may say why
    last_words: str = ""  # the end of that log, as the kubelet kept it
    at: float | None = None


def placed_at(pod: Object) -> float | None:
    """From this moment it holds its GPUs."""
    if not pod["spec"].get("nodeName"):
        return None
    since = (find_condition(status_of(pod), "PodScheduled") or {}).get("lastTransitionTime")
    return parse_time(since or pod["metadata"]["creationTimestamp"])


def address_of(pod: Object) -> str | None:
    """Once it is ready."""
    return status_of(pod).get("podIP") if Pod(pod).ready_since is not None else None


def trouble_of(job: Object | None, pod: Object | None, serving: str, had_pod: bool) -> Trouble | None:
    if job is None or is_deleting(job):
        return Trouble(Fate.LOST, "its Job was deleted")
    failed = find_condition(status_of(job), "Failed") or {}
    if failed.get("reason") == "DeadlineExceeded":
        message = "it reached its own deadline, which the manager was not there to move on"
        return Trouble(Fate.LOST, message, at=parse_time(failed["lastTransitionTime"]))
    if pod is None or is_deleting(pod):
        is_gone = had_pod or failed.get("status") == "True"
        return Trouble(Fate.LOST, "its pod was deleted or preempted") if is_gone else None
    status = status_of(pod)
    if condition_is_true(status, "DisruptionTarget") or (status["phase"] == "Failed" and "reason" in status):
        return Trouble(Fate.LOST, f"its pod was stopped: {status.get('message') or 'it was evicted'}")
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        ended = each["state"].get("terminated")
        if ended and (ended["exitCode"] or each["name"] == serving):
            was_killed = ended.get("reason") == "OOMKilled"
            how = "was killed for its memory" if was_killed else f"exited with status {ended['exitCode']}"
            fate = Fate.OUT_OF_MEMORY if was_killed else Fate.CRASHED
            return Trouble(fate, f"{each['name']} {how}", each["name"], ended.get("message", ""))
    return None


def stuck_on(pod: Object) -> str | None:
    status = status_of(pod)
    for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if (waiting := each["state"].get("waiting") or {}).get("reason") in _STUCK:
            return f"{each['name']} cannot start: {waiting.get('message') or waiting['reason']}"
    return None


def explained(trouble: Trouble, log: str) -> Trouble:
    """With the line that says why. Engines print the cause first, and then pages of what followed from it."""
    text = _COLOURS.sub("", log or trouble.last_words)
    if not (lines := [line[: 4 * MAX_LINE] for line in map(str.strip, text.splitlines()) if line]):
        return trouble
    telling = [line for line in lines if not _POINTS_ELSEWHERE.search(line)]
    found = (line for mark in (_OUT_OF_MEMORY, _EXCEPTION) for line in telling if _tells(mark, line))
    line = next(found, None) or next(filter(_ERROR.search, reversed(telling)), lines[-1])
    shown = " ".join(starmap(_without_credentials, pairwise(["", *line.split()])))
    is_memory = trouble.fate is Fate.CRASHED and _OUT_OF_MEMORY.search(line)
    fate = Fate.OUT_OF_MEMORY if is_memory else trouble.fate
    return Trouble(fate, f"{trouble.message}: {shown[:MAX_LINE]}", at=trouble.at)


def _tells(mark: re.Pattern[str], line: str) -> bool:
    return bool(mark.search(line)) and not re.search(r"\b(INFO|WARNING|DEBUG)\b", line)


def _without_credentials(before: str, word: str) -> str:
    """Each word is judged by the one before it, as in `--api-key X`, `'token': X` and `Bearer X`."""
    names_it = before.startswith("-") or before.endswith((":", "=")) or before.lower() == "bearer"
    name = before if names_it and not _EXCEPTION.search(f"{before} {word}") else ""  # such as KeyError
    if _ONLY_A_NAME.fullmatch(word) and not is_secret(name, word):
        return word
    return Redactor().setting(name, word)
