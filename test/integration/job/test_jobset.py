"""The same pods as a JobSet. Set JOBSET_CRD to the file of JobSet's real CRD to check against its schema."""

import json
import os

import pytest

from aiperf_operator.kinds import AIPERF_JOB, JOB_SET
from aiperf_runner.plan import FIRST_POD_VARIABLE
from controller_runtime import Selection
from controller_runtime.envtest import open_crd
from controller_runtime.kinds import CONFIG_MAP, JOB, NETWORK_POLICY
from controller_runtime.meta import controller_reference, key_of
from test.utils.jobs import job_spec
from test.utils.node import finished
from test.utils.waiting import eventually

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(90)]


@pytest.fixture(autouse=True)
def jobset_crd(apiserver, tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(open_crd(JOB_SET.api_version, JOB_SET.kind)))
    apiserver.install_crds("--force-conflicts", "-f", os.environ.get("JOBSET_CRD", tmp_path / "crd.json"))


async def test_only_the_jobset_of_what_nvidias_operator_started_is_deleted(servers, jobs, node, client):
    for name, phase in (("started", "Running"), ("ended", "Completed")):
        job = await jobs.create(job_spec(), name)
        await node.set_status(job, AIPERF_JOB, phase=phase)
        metadata = {"namespace": jobs.namespace, "name": f"aiperf-{name}"}
        owners = {"ownerReferences": [controller_reference(AIPERF_JOB, job)]}
        await client.create(JOB_SET, {"metadata": metadata | owners, "spec": {}})
    await servers.manager()
    await jobs.reaches("Failed", "started")
    assert [key_of(each).name for each in await client.list(JOB_SET, Selection(jobs.namespace))] == [
        "aiperf-ended"
    ]


async def test_a_jobset_runs_to_a_verdict_with_leader_and_workers_sized_apart(servers, jobs, node):
    await servers.manager("--jobset")
    name = "n" * 63
    await jobs.create(job_spec(load={"concurrency": 1500, "requests": 3000}, ttlSecondsAfterFinished=0), name)
    jobset = await jobs.released_workload(name, JOB_SET)
    assert jobset["spec"]["suspend"] is False
    assert len(f"{jobset['metadata']['name']}-controller-0-0-abcde") <= 63
    leader, workers = (each["template"]["spec"] for each in jobset["spec"]["replicatedJobs"])
    leading, working = (each["template"]["spec"]["containers"][0] for each in (leader, workers))
    assert (leader["completions"], workers["completions"]) == (1, 2)
    # Only the leader's end may end the JobSet, and nothing may start it again.
    assert (workers["backoffLimit"], workers.get("backoffLimitPerIndex")) == (2**31 - 1, None)
    assert (leader["backoffLimitPerIndex"], jobset["spec"]["failurePolicy"]) == (0, {"maxRestarts": 0})
    assert jobset["spec"]["successPolicy"]["targetReplicatedJobs"] == ["controller"]
    assert leading["resources"] != working["resources"]
    assert {"name": FIRST_POD_VARIABLE, "value": "1"} in working["env"]
    # JobSet's controller would make these.
    for index, spec in enumerate((leader, workers)):
        await jobs.client.create(
            JOB, {"metadata": {"namespace": jobs.namespace, "name": f"j{index}"}, "spec": spec}, dry_run=True
        )

    workers["template"]["metadata"]["labels"]["jobset.sigs.k8s.io/replicatedjob-name"] = "workers"
    for index in range(2):
        await node.start_pod(jobset, index=index, template=workers["template"])
    pod = await node.start_pod(jobset, index=0, template=leader["template"])
    assert (await jobs.reaches("Running", name))["workers"]["ready"] == 16
    await node.end_pod(pod, finished())
    await jobs.reaches("Completed", name)
    for kind in (JOB_SET, CONFIG_MAP, NETWORK_POLICY):
        await eventually(lambda kind=kind: jobs.has_no(kind, name))
