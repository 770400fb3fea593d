"""One benchmark from start to end, in the only pod or in the leader of a fleet."""

import json
import os
import secrets
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from aiperf_runner import cgroup
from aiperf_runner.checks import Throttling, find_symptoms
from aiperf_runner.delivery import Delivery
from aiperf_runner.endpoint import Endpoint
from aiperf_runner.engine import commands, config, output
from aiperf_runner.engine.plugin.link import Notebook
from aiperf_runner.fleet import Roster
from aiperf_runner.identity import Identity
from aiperf_runner.measure.requests import CHUNK_GAPS
from aiperf_runner.nvidia_attach import AttachServer, has_the_port
from aiperf_runner.outcome import Failure, Outcome, Reason, Served
from aiperf_runner.plan import ENGINE_API_PORT, UNFINISHED_FILE
from aiperf_runner.pod import Pod
from aiperf_runner.results import Results
from aiperf_runner.tally import Tally
from aiperf_runner.watch.watcher import Watcher

RESET_RETRY_SECONDS = 60.0
# How long an interrupted engine gets to write its summary, plus a share that grows with the records.
SUMMARY_SECONDS = 20.0
SUMMARY_SECONDS_PER_RECORD = 1e-4
UPLOAD_CUT_SHORT = "the pod was killed before its upload had ended"


class Leader:
    def __init__(self, pod: Pod) -> None:
        self._pod = pod
        self._plan = plan = pod.plan
        self._delivery = Delivery(pod, plan.results) if plan.results else None
        self._roster = Roster(plan.fleet, pod.wake) if plan.fleet else None
        self._throttling = Throttling()
        self._notebook = Notebook()
        self._attach = AttachServer()
        self._identity = Identity()
        self._watcher = Watcher(plan, pod.environment)
        self._locate_files(plan.config)

    def run(self, leave_word: Callable[[Outcome], object]) -> Outcome:
        """`leave_word` gets what is known before each long step, which a SIGKILL may cut short."""
        failure = None
        try:
            self._prepare_and_start()
            self._supervise()
        except Failure as raised:
            failure = raised
        except Exception as error:  # noqa: BLE001 - whatever went wrong, what was measured must be kept
            self._pod.console.say(traceback.format_exc())
            failure = Failure(Reason.ENGINE_FAILED, f"the runner failed: {error!r}")
        leave_word(self._outcome_so_far(failure))
        if failure:
            self._pod.console.say(f"stopping: {failure}")
            self._interrupt_engine()
        exit_code = self._pod.processes.exit_codes().get(commands.MAIN)
        if self._roster:
            self._roster.dismiss()
        self._pod.processes.kill()
        self._watcher.stop()
        while self._tally.catch_up():
            pass
        self._record_the_unfinished()
        summary = output.Summary(self._pod.artifacts / self._summary_file)
        if exit_code == 0 and summary.whole and failure and failure.reason == Reason.INTERRUPTED:
            failure = None  # a stop that came after the last request took nothing away
        if failure is None:
            self._tally.fail_the_unanswered()
        results = Results(self._plan, self._tally.table)
        outcome = self._outcome(results, summary, failure, exit_code)
        counts = outcome.summary
        self._pod.console.say(f"{outcome.reason}: {counts.succeeded} succeeded, {counts.failed} failed")
        if self._delivery:
            leave_word(replace(outcome, storage_error=UPLOAD_CUT_SHORT))
            self._report("shutdown")
            if outcome.reason == Reason.FINISHED:  # a partial run is no baseline, and has little time left
                results.write_stretches(self._pod.artifacts)
            self._watcher.write_series(self._pod.artifacts, self._tally.table)
            outcome = replace(outcome, storage_error=self._delivery.commit(outcome))
        self._attach.end(outcome.reason)
        return outcome

    def _locate_files(self, rendered: config.Config) -> None:
        self._summary_file, records_file = output.file_names(rendered)
        kept = [tag for tag in self._plan.metrics if not (tag == CHUNK_GAPS and self._plan.digest_latencies)]
        self._tally = Tally(self._pod.artifacts / records_file, kept, config.slos(rendered))
        if self._delivery:
            self._delivery.records_file = records_file

    def _check(self) -> None:
        self._pod.check()
        if self._roster and self._roster.failure:
            raise self._roster.failure
        if self._pod.log.short_handed:
            raise Failure(Reason.WORKER_LOST, "a worker pod did not get its dataset in time; see its log")

    def _prepare_and_start(self) -> None:
        pod, plan, fleet, roster = self._pod, self._plan, self._plan.fleet, self._roster
        if self._delivery:
            self._delivery.open()
        rendered = pod.write_config(self._watcher.collectors)
        self._locate_files(rendered)
        if fleet is None and has_the_port(rendered, os.environ):
            self._attach.listen(ENGINE_API_PORT)
        endpoint = Endpoint(rendered["benchmark"], pod.environment)
        if plan.endpoint_wait:
            advice = "check endpoint.urls and the model's name, or raise spec.endpointReadyTimeoutSeconds"
            self._wait_for(endpoint.why_not_ready, plan.endpoint_wait, advice)
            self._identity.ask_in_background(endpoint.read)
        self._watcher.start(endpoint)
        if fleet is None or roster is None:
            self._check()
            pod.start(commands.profile(pod.config_file))
            return
        while roster.joined < fleet.pods:
            self._check()
            self._report("waiting_for_workers")
            pod.pause()
        # `aiperf profile` does this itself; the engine's services do not.
        self._wait_for(endpoint.reset_cache, RESET_RETRY_SECONDS, "check endpoint.resetKvCache")
        run_id = secrets.token_hex(6)  # it salts the prompts, so no attempt may reuse one
        roster.start(run_id)
        pod.start_services(fleet, rendered, run_id)

    def _wait_for(self, obstacle: Callable[[], str | None], seconds: float, advice: str) -> None:
        deadline, said = time.monotonic() + seconds, None
        while cause := obstacle():
            self._check()
            if time.monotonic() > deadline:
                raise Failure(Reason.ENDPOINT_UNREACHABLE, f"after {seconds:g} s, {cause}; {advice}")
            if cause != said:
                self._pod.console.say(f"waiting: {(said := cause)}")
            self._report("waiting_for_endpoint", self._pod.scrubber.text(cause))
            self._pod.pause(1)

    def _supervise(self) -> None:
        pod, log = self._pod, self._pod.log
        last_sign_of_life, last_state, next_report = time.monotonic(), log.state, 0.0
        while commands.MAIN not in pod.processes.exit_codes():
            # Once the load is over, workers leave by themselves, and their loss spoils nothing.
            if log.state in ("stopping", "shutdown"):
                pod.check()
            else:
                self._check()
                pod.check_services()
            self._collect_notes()
            now = time.monotonic()
            if (busy := self._tally.catch_up()) or log.state != last_state:
                last_sign_of_life, last_state = now, log.state
            log.load_started |= busy  # at a quiet log level the engine announces nothing
            sending = log.load_started and log.state in ("profiling", "initializing")
            if sending:
                workers = self._roster.cpu_periods if self._roster else {}
                self._throttling.sample({0: cgroup.cpu_periods(), **workers})
            self._check_stall(now - last_sign_of_life, sending)
            if now >= next_report:
                next_report = now + 1
                self._report("profiling" if sending else log.state)
            if not busy:
                pod.pause()

    def _check_stall(self, silence: float, sending: bool) -> None:
        limit = self._plan.stall_seconds
        if limit and sending and silence > limit:
            cause = f"no request ended for {limit:g} s; check the server, or raise spec.stallTimeoutSeconds"
            raise Failure(Reason.STALLED, cause)
        if limit and silence > limit + config.PREPARATION_SECONDS:
            raise Failure(
                Reason.STALLED, f"the engine stayed in its state {self._pod.log.state} for {silence:.0f} s"
            )

    def _interrupt_engine(self) -> None:
        pod = self._pod
        if not pod.log.load_started:
            return  # it has measured nothing, and would hang on SIGINT
        pod.processes.interrupt(commands.MAIN)
        patience = SUMMARY_SECONDS + len(self._tally.table) * SUMMARY_SECONDS_PER_RECORD
        deadline = time.monotonic() + min(patience, self._plan.grace_seconds / 2)
        while commands.MAIN not in pod.processes.exit_codes() and time.monotonic() < deadline:
            pod.pause()

    def _collect_notes(self) -> None:
        for note in self._pod.plugin.new_notes():
            self._notebook.add(note)
        while self._roster and self._roster.notes:
            self._notebook.add(self._roster.notes.popleft())

    def _record_the_unfinished(self) -> None:
        pod, notebook = self._pod, self._notebook
        self._collect_notes()
        if records := "".join(json.dumps(each) + "\n" for each in notebook.unfinished).encode():
            self._tally.add_unfinished(records)
            with suppress(OSError):  # a full disk must not cost the outcome
                (pod.artifacts / UNFINISHED_FILE).write_bytes(records)
        if notebook.trouble and pod.log.load_started:
            pod.console.say(f"answers were not checked: {notebook.trouble}")
        if notebook.resent:
            pod.console.say(f"{notebook.resent} requests met a closed connection, and were sent again")

    def _outcome_so_far(self, failure: Failure | None) -> Outcome:
        """The figures of a million requests take many seconds; these take none."""
        failure = failure or Failure(Reason.INTERRUPTED, "the pod was killed while it worked out its figures")
        return Outcome(
            reason=failure.reason.value,
            message=self._pod.scrubber.text(str(failure)),
            summary=self._tally.live_figures(),
            storage_error=UPLOAD_CUT_SHORT if self._delivery else "",
        )

    def _outcome(
        self, results: Results, summary: output.Summary, failure: Failure | None, exit_code: int | None
    ) -> Outcome:
        pod, tally = self._pod, self._tally
        figures = self._watcher.completed(results.whole(summary), summary, tally.table)
        whole = (exit_code == 0 and summary.whole) or (figures.error_rate == 1 and not summary.exists)
        if failure is None and not whole:
            # When every request fails, the engine writes no summary. That is a measurement all the same.
            failure = self._explain_exit(exit_code or 0)
        if not failure and (hang := tally.hang(pod.log.cut_off)):
            failure = Failure(Reason.STALLED, hang)
        if tally.reader.unreadable and not failure:
            cause = (
                f"{tally.reader.unreadable} of the engine's records cannot be read, "
                "so its failures cannot be counted"
            )
            failure = Failure(Reason.ENGINE_UNSUPPORTED, f"{cause}; its files are kept")
        return Outcome(
            reason=(failure.reason if failure else Reason.FINISHED).value,
            message=pod.scrubber.text(str(failure or "")),
            summary=figures,
            steady=results.steady(),
            commonest_error=pod.scrubber.text(tally.commonest_error()),
            symptoms=find_symptoms(
                self._plan,
                tally,
                summary,
                results.windows,
                self._notebook,
                self._throttling.share,
                output.newest_server_start(pod.artifacts),
            ),
            activity=self._watcher.activity(tally.table, results.windows),
            engine_version=summary.engine_version,
            served=Served(
                self._identity.engine,
                pod.scrubber.text(self._identity.version),
                round(min(tally.table.started, default=0), 1),
                round(max(tally.table.ended, default=0), 1),
            ),
        )

    def _explain_exit(self, exit_code: int) -> Failure:
        try:
            self._pod.check()
        except Failure as failure:
            return failure
        if exit_code:
            return self._pod.log.failure(exit_code)
        return Failure(
            Reason.ENGINE_FAILED, "the engine stopped before the end of the load; see logs/console.log"
        )

    def _report(self, sub_phase: str, waiting_for: str = "") -> None:
        tally = self._tally
        progress: dict[str, Any] = {
            "subPhase": sub_phase,
            "waitingFor": waiting_for[:500],
            "currentPhase": tally.current_phase,
            "summary": tally.live_figures().to_json(),
            "phases": {
                phase.name: {"completed": seen.completed, "errors": seen.errors, "total": phase.requests}
                for phase in self._plan.phases
                if (seen := tally.phases.get(phase.name))
            },
        }
        self._attach.progress = progress
        if self._delivery:
            self._delivery.progress = progress | {"recordsFile": self._delivery.records_file}
