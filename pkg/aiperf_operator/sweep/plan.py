"""A sweep's spec as a plan: every variation worked out, and found valid, before anything runs."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from aiperf_operator.api.base import parse
from aiperf_operator.api.errors import Note
from aiperf_operator.api.metrics import samples_needed
from aiperf_operator.api.normalize import normalize_benchmark
from aiperf_operator.api.sweep_block import AdaptiveSearch, Objective, Sweep, parse_sweep
from aiperf_operator.api.sweep_spec import AIPerfSweepSpec
from aiperf_operator.api.tree import check_depth
from aiperf_operator.model.endpoint import endpoint_of
from aiperf_operator.model.findings import Flaw
from aiperf_operator.model.limit import Limit, limits_of
from aiperf_operator.sweep import seeds
from aiperf_operator.sweep.checks import (
    check_sweep,
    check_tuning,
    check_variations,
    find_load_path,
    search_notes,
)
from aiperf_operator.sweep.child import job_spec, probe_document, resized
from aiperf_operator.sweep.expand import Variation, check_paths, expand, expand_scenarios, point_at
from aiperf_operator.sweep.ledger import Proposed
from aiperf_operator.sweep.load import SearchedLoad, searched_load
from aiperf_operator.sweep.paths import full_path
from aiperf_operator.sweep.tune.space import Space
from aiperf_runner.measure.figures import Figure

# A sweep that tunes a server tries this many settings at most, and gives two of them this many fresh trials.
MOST_SETTINGS, MOST_TRIALS = 64, 4


@dataclass(frozen=True)
class Plan:
    raw: dict[str, Any]
    spec: AIPerfSweepSpec
    sweep: Sweep
    uid: str
    namespace: str
    variations: list[Variation]  # in a search: the scenarios that are searched, or just the base
    endpoints: list[tuple[str, ...]]  # the URLs of each
    load_path: str | None
    notes: list[Note]

    @property
    def search(self) -> AdaptiveSearch | None:
        return self.sweep if isinstance(self.sweep, AdaptiveSearch) else None

    @property
    def finds_capacity(self) -> bool:
        return self.search is not None and self.search.finds_boundary

    @cached_property
    def space(self) -> Space | None:
        """The settings to try, if it measures copies of a server."""
        return Space(self.spec.server) if self.spec.server and self.spec.server.copy_of else None

    @property
    def tuned(self) -> Space:
        assert self.space is not None
        return self.space

    @property
    def measure(self) -> str:
        """What a server's settings are ranked by."""
        if self.search and self.finds_capacity:
            return self.search.search_space[0].path.rpartition(".")[2]
        return str(Figure(self.sweep.objectives[0].metric, self.sweep.objectives[0].stat))

    @property
    def is_amount(self) -> bool:
        """Whether twice the replicas would give twice the `measure`."""
        first = self.sweep.objectives[0]
        is_a_rate = first.metric.endswith(("throughput", "goodput")) and first.direction == "maximize"
        return self.finds_capacity or is_a_rate

    @property
    def trials(self) -> int:
        return self.spec.multi_run.num_runs

    @property
    def max_variations(self) -> int:
        settings = min(self.space.combinations + 1, MOST_SETTINGS) if self.space else 1
        copies = settings + 2 * MOST_TRIALS if self.space else 1
        return copies * len(self.variations) * (self.search.max_iterations if self.search else 1)

    @property
    def max_runs(self) -> int:
        return self.max_variations * self.trials

    @property
    def search_seed(self) -> int:
        given = self.search.random_seed if self.search else None
        return seeds.seed_from_uid(self.uid) if given is None else given

    @cached_property
    def lanes(self) -> list[int]:
        """A number for each variation. Those that share a server share a number, and never run at once."""
        if self.spec.parallelism == 1 or self.space:
            return [0] * len(self.variations)
        return _group([[endpoint_of(url, self.namespace).server for url in urls] for urls in self.endpoints])

    @cached_property
    def limits(self) -> tuple[Limit, ...]:
        """What makes a point feasible, whatever the tier."""
        limits = list(limits_of(self.sweep.sla_filters))
        for constraint in self.search.outcome_constraints if self.search else ():
            limits.append(Limit(constraint.metric, "avg", constraint.op, constraint.bound))
        for objective in self.sweep.objectives:
            if objective.threshold is not None:
                op = ">=" if objective.direction == "maximize" else "<="
                limits.append(Limit(objective.metric, objective.stat, op, objective.threshold))
        return tuple(limits)

    @cached_property
    def tiers(self) -> dict[str, tuple[Limit, ...]]:
        """The limits of each SLA tier. Without tiers there is one, with no name."""
        tiers = sorted(self.search.sla_tiers if self.search else (), key=lambda tier: tier.ordering_rank or 0)
        return {tier.label: (*self.limits, *limits_of(tier.filters)) for tier in tiers} or {"": self.limits}

    @cached_property
    def judged(self) -> list[Figure]:
        """The figures that a limit or the gate is set on."""
        limited = [limit.figure for limits in self.tiers.values() for limit in limits]
        return limited + [Figure(each.metric_tag, each.stat) for _, each in self.spec.thresholds.figures()]

    @cached_property
    def loads(self) -> list[SearchedLoad | None]:
        """For each search, the load whose probes it sizes. A whole run's figures depend on its length."""
        search = self.search
        if not (search and search.finds_boundary) or self.spec.thresholds.window == "whole":
            return [None] * len(self.variations)
        return [searched_load(search, each.document, self.judged) for each in self.variations]

    @cached_property
    def watched(self) -> list[Figure]:
        """The figures that the sweep decides by."""
        watched = [*(Figure(each.metric, each.stat) for each in self.sweep.objectives), *self.judged]
        if rule := self.spec.multi_run.convergence:
            watched.append(Figure(rule.metric, rule.stat))
        if early_stop := getattr(self.sweep, "early_stop", None):
            watched.append(Figure(early_stop.metric))
        return list(dict.fromkeys(watched))

    @cached_property
    def pooled_objectives(self) -> list[Objective]:
        pools = self.search and self.search.objective_pooling == "pooled" and self.trials > 1
        return [each for each in self.sweep.objectives if pools and each.stat != "avg"]

    @cached_property
    def per_request_metrics(self) -> list[str]:
        """The metrics whose every value is needed, which only a results service can supply."""
        metrics = [each.metric for each in self.pooled_objectives]
        if (rule := self.spec.multi_run.convergence) and rule.mode == "distribution":
            metrics.append(rule.metric)
        return list(dict.fromkeys(metrics))

    @cached_property
    def compares_endpoints(self) -> bool:
        return len(set(self.endpoints)) > 1

    def run_order(self) -> Iterator[tuple[int, int]]:
        """`(variation, trial)` of every run that a fixed sweep may make."""
        assert not isinstance(self.sweep, AdaptiveSearch)
        variations, trials = range(len(self.variations)), range(self.trials)
        if self.sweep.iteration_order == "independent":
            return itertools.product(variations, trials)
        return ((variation, trial) for trial in trials for variation in variations)

    def scenario_of(self, search: int) -> int:
        """Searches are numbered on from one copy of a server to the next."""
        return search % len(self.variations)

    def probe(self, proposal: Proposed, iteration: int) -> Variation:
        assert self.search is not None
        scenario = self.variations[self.scenario_of(proposal.search)]
        prefix = f"{scenario.label}_" if self.search.scenarios else ""
        label = f"{prefix}search_iter_{iteration:04d}"
        document = probe_document(self.search, scenario.document, proposal.values)
        document = resized(document, proposal)
        return Variation(proposal.variation, label, dict(proposal.values), document)

    def seed(self, variation: Variation, trial: int) -> int | None:
        multi_run, base = self.spec.multi_run, self.spec.random_seed
        if base is None and not multi_run.set_consistent_seed:
            return None
        base = seeds.DEFAULT_SEED if base is None else base
        if variation.seed_key:
            return seeds.hashed_seed(base, f"{variation.seed_key}:{trial * multi_run.vary_seed_per_trial}")
        same_seed = None if isinstance(self.sweep, AdaptiveSearch) else self.sweep.same_seed
        # Servers are comparable only on the same prompts.
        if same_seed or (self.compares_endpoints and same_seed is None):
            variation = self.variations[0]
        if multi_run.vary_seed_per_trial:
            return seeds.hashed_seed(base, f"{variation.label}:trial:{trial}")
        if variation.index == 0:
            return base
        if self.search:
            return seeds.hashed_seed(base, variation.label)
        return seeds.offset_seed(base, variation.index)

    def child_spec(self, variation: Variation, trial: int, *, warmup: bool = True) -> dict[str, Any]:
        return job_spec(self.raw, variation.document, self.seed(variation, trial), warmup=warmup)


def resolve_sweep(
    spec: dict[str, Any],
    uid: str = "",
    namespace: str = "default",
    checkpoint: Callable[[], Any] = lambda: None,
) -> Plan:
    """Raises SpecError, and whatever `checkpoint` does, which is called before each variation is checked.

    `uid` seeds a sampler or planner that has no seed of its own.
    """
    check_depth(spec, "spec")
    typed = parse(AIPerfSweepSpec, spec)
    sweep = parse_sweep(typed.sweep or {})
    base = {"benchmark": normalize_benchmark(spec["benchmark"]), "variables": spec.get("variables") or {}}
    check_sweep(typed, sweep)
    load_path = None
    if isinstance(sweep, AdaptiveSearch):
        scenarios = expand_scenarios(sweep.scenarios, base, "spec.sweep.scenarios")
        variations = list(scenarios) or [Variation(0, "base", {}, base)]
        checked = [_sample_probes(sweep, scenario) for scenario in variations]
    else:
        variations = list(expand(sweep, base, seeds.seed_from_uid(uid)))
        load_path = find_load_path(sweep, base)
        checked = [[variation] for variation in variations]
    groups = (checkpoint() or group for group in checked)
    endpoints, notes, fewest_requests = check_variations(spec, typed, sweep, groups)
    plan = Plan(
        spec, typed, sweep, uid, namespace, variations, endpoints, load_path, notes + search_notes(sweep)
    )
    if plan.space:
        check_tuning(typed, plan.space, endpoints)
    if typed.parallelism > 1 and max(plan.lanes) == 0:
        message = "parallelism has no effect: runs on one server would disturb each other, so they take turns"
        plan.notes.append(Note("OneEndpoint", message))
    if fewest_requests < (needed := max((samples_needed(each.stat) for each in plan.judged), default=1)):
        message = f"{fewest_requests} requests cannot show the percentiles to be judged; send {needed}"
        plan.notes.append(Note(Flaw.TOO_FEW_SAMPLES, message))
    return plan


def _sample_probes(search: AdaptiveSearch, scenario: Variation) -> list[Variation]:
    """The ends of the search space, and a point between that is no integer where that is allowed."""
    check_paths(scenario.document, [each.path for each in search.search_space], "spec.sweep.searchSpace")
    probes = []
    for unit in (0.0, 1.0, 0.381966):
        values = {full_path(each.path): point_at(each, unit) for each in search.search_space}
        prefix = f"{scenario.label}, " if search.scenarios else ""
        label = prefix + ", ".join(f"{path}={value:g}" for path, value in values.items())
        document = probe_document(search, scenario.document, values)
        probes.append(replace(scenario, label=label, values=values, document=document))
    return probes


def _group(servers_of_each: list[list[str]]) -> list[int]:
    """One number for all the lists that are linked by a common server."""
    joined_to: dict[str, str] = {}

    def root(server: str) -> str:
        while (parent := joined_to.setdefault(server, server)) != server:
            joined_to[server] = server = joined_to[parent]
        return server

    for first, *others in servers_of_each:
        for other in others:
            joined_to[root(other)] = root(first)
    numbers: dict[str, int] = {}
    return [numbers.setdefault(root(servers[0]), len(numbers)) for servers in servers_of_each]
