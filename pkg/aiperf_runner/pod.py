"""What the leader and the worker pods have in common: the folders, the secrets, the engine and SIGTERM."""

import json
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

from aiperf_runner import cgroup
from aiperf_runner.console import Console
from aiperf_runner.engine import commands, config, output
from aiperf_runner.engine.plugin.link import Plugin
from aiperf_runner.outcome import Failure, Reason
from aiperf_runner.plan import Fleet, Plan
from aiperf_runner.processes import Processes
from aiperf_runner.scrub import Scrubber, secrets_in

CONSOLE_FILE = "logs/console.log"
TICK = 0.25


class Pod:
    def __init__(self, plan: Plan, scratch: Path, private: Path, index: int) -> None:
        """`scratch` is for large files. `private`, which does not outlive the pod, is for credentials."""
        self.plan = plan
        self.scratch = scratch
        self.private = private
        self.index = index
        # From a path of this shape the engine takes `job_name` and `epoch` for `userFiles`.
        self.artifacts = scratch / "results" / plan.name / str(plan.epoch)
        self.config_file = private / "config.yaml"
        self.scrubber = Scrubber(
            [*(os.environ.get(name, "") for name in plan.secret_variables), *secrets_in(plan.secret_paths)]
        )
        self.console = Console(self.artifacts / CONSOLE_FILE, self.scrubber)
        self.environment = config.environment(plan, os.environ)
        if plan.fleet:
            self.environment |= commands.fleet_environment(plan.fleet, scratch, index)
        self.plugin = Plugin(private / "plugin")
        self.environment |= self.plugin.install(plan, self.environment)
        self.log = output.Log()
        self.processes = Processes(self.console, self.environment, self.log.read)
        self.terminated_at: float | None = None
        self._changed = threading.Event()
        self._oom_kills_before = cgroup.oom_kills()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._terminate)

    def wake(self) -> None:
        """Cuts the present `pause` short. For other threads."""
        self._changed.set()

    def pause(self, seconds: float = TICK) -> None:
        self._changed.wait(seconds)
        self._changed.clear()

    def wait_until(self, done: Callable[[], object], check: Callable[[], None]) -> None:
        """`check` raises a Failure to give up."""
        while not done():
            check()
            self.pause()

    def check(self) -> None:
        if self.terminated_at is not None:
            raise Failure(Reason.INTERRUPTED, "the pod was told to stop")
        if cgroup.oom_kills() > self._oom_kills_before:
            raise Failure(
                Reason.OOM_KILLED, "the engine ran out of memory; raise spec.resources.limits.memory"
            )

    def check_services(self) -> None:
        """The engine takes many seconds to notice that one of its services died, and sends load meanwhile."""
        for name, code in self.processes.exit_codes().items():
            if code and name != commands.MAIN:
                self.check()
                raise Failure(Reason.ENGINE_FAILED, f"{name}: {self.log.failure(code)}")

    def start(self, named_commands: commands.Commands) -> None:
        for name, command in named_commands.items():
            self.processes.start(name, command, self._changed)

    def start_services(self, fleet: Fleet, rendered: config.Config, run_id: str) -> None:
        self.start(
            commands.services(self.plan, fleet, rendered, run_id, self.scratch, self.private, self.index)
        )

    def write_config(
        self, collectors: Callable[[config.Config], config.Config] = lambda _: {}
    ) -> config.Config:
        """Returns it with the endpoint expanded, at least; for a fleet, with everything expanded.

        `collectors` gets the expanded benchmark, and returns sections to replace in it.
        """
        if not shutil.which("aiperf"):
            raise Failure(
                Reason.ENGINE_UNSUPPORTED, "the image has no `aiperf` on its PATH; check spec.image"
            )
        written = config.prepare(self.plan, self.environment, self.artifacts)
        if self.plan.has_inputs:
            from aiperf_runner.inputs import Inputs  # in the archive only then

            Inputs(self.plan, self.scratch, self.check).prepare(written["benchmark"], leads=not self.index)
        self.config_file.write_text(config.to_yaml(written))
        rendered = self._render() if self.plan.fleet or config.needs_rendering(written) else written
        sections = collectors(rendered["benchmark"])
        for each in (written, rendered):
            each["benchmark"] |= sections
        self.config_file.write_text(config.to_yaml(written))
        return rendered

    def _render(self) -> config.Config:
        target = self.private / "rendered.json"
        self.start({"render": commands.render(self.config_file, target, distributed=bool(self.plan.fleet))})
        self.wait_until(lambda: "render" in self.processes.exit_codes(), self.check)
        self.processes.kill()
        code = self.processes.exit_codes()["render"]
        if code == commands.NO_SERVICE_COMMAND:
            raise Failure(
                Reason.ENGINE_UNSUPPORTED,
                "this load needs several pods, and the image's engine has no `aiperf service`; "
                "use AIPerf 0.13, or raise runtime.workersPerPod until the workers fit one pod",
            )
        if code:
            raise self.log.failure(code)
        rendered: config.Config = json.loads(target.read_bytes())
        return rendered

    def _terminate(self, *_: object) -> None:
        # Setting the event here could deadlock on a lock that the interrupted code holds.
        self.terminated_at = self.terminated_at or time.monotonic()
        threading.Thread(target=self.wake).start()
