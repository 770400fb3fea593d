"""The service's own CA, with the shipped objects and rights."""

import asyncio
import ssl
from base64 import b64encode
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from aiperf_operator.api.names import RESULTS_SERVICE, RESULTS_TLS
from aiperf_operator.cli.connection.cluster import connect
from aiperf_operator.cli.connection.results import Results
from aiperf_operator.cli.connection.target import Target
from aiperf_operator.cli.errors import CommandError
from aiperf_operator.service.certificates import KEY_FIELD, BadKey, Certificates
from aiperf_operator.service.trust import published_authority
from aiperf_runner.upload import UploadError
from controller_runtime import Key
from controller_runtime.envtest import free_port
from controller_runtime.kinds import SECRET
from controller_runtime.serving import serve
from test.conftest import ROOT
from test.utils.jobs import job_spec
from test.utils.node import finished
from test.utils.results import call
from test.utils.uploads import Run

pytestmark = [pytest.mark.pre_merge, pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(120)]


@pytest.fixture(autouse=True)
def shipped(apiserver, tokens, namespace):
    def kubectl(*arguments):
        apiserver.kubectl(f"-n={namespace}", *arguments)

    kubectl("apply", "-f", ROOT / "config/results/tls.yaml")
    kubectl("create", "rolebinding", "tls", f"--role={RESULTS_TLS}", "--serviceaccount=default:results")
    kubectl("create", "role", "ca", "--verb=get", "--resource=configmaps", f"--resource-name={RESULTS_TLS}")
    kubectl("create", "rolebinding", "ca", "--role=ca", "--serviceaccount=default:manager")


async def test_a_job_is_stored_and_read_under_tls_whichever_starts_first(
    servers, apiserver, jobs, node, namespace, tmp_path
):
    port, plain_port, home = free_port(), free_port(), f"--operator-namespace={namespace}"
    url = f"https://127.0.0.1:{port}"
    await servers.manager(f"--results-url={url}", home)
    await jobs.create(job_spec(), "early")
    await jobs.until(lambda status: "startupIssue" in status, "early")
    results = await servers.results(
        "--tls", home, f"--bind-address=127.0.0.1:{port}", f"--plain-upload-address=127.0.0.1:{plain_port}"
    )
    await jobs.released_workload("early")

    run = await Run(jobs, node, tmp_path).start()
    uploader = run.uploader()
    results.kill()  # the pod was given the CA before this
    await servers.start(results)
    uploader.send(run.write("f", b"private"))

    trusted = run.plan.results
    run.plan = replace(run.plan, results=replace(trusted, authority=""))
    with pytest.raises(UploadError, match="CERTIFICATE_VERIFY_FAILED"):
        run.uploader()
    run.plan = replace(run.plan, results=replace(trusted, url=f"http://127.0.0.1:{plain_port}"))
    run.uploader()  # as a pod that 0.1.0 started would
    status, text = call(f"{run.plan.results.url}/api/v1/namespaces/{namespace}/aiperfjobs", apiserver.token)
    assert (status, b"use HTTPS on port 9443" in text) == (410, True)

    uploader.commit(finished().encode(), "")
    await jobs.reaches("Completed")
    target = Target(namespace, None, apiserver.kubeconfig, url, namespace, send_token=True)
    async with connect(target) as cluster, Results(cluster) as reader:
        record = await reader.find("bench")
        assert await reader.read(record, record.files[0]) == b"private"
    async with connect(replace(target, operator_namespace="default")) as cluster, Results(cluster) as reader:
        with pytest.raises(CommandError, match="certificate verify failed"):
            await reader.find("bench")


async def test_a_renewed_authority_and_the_one_before_it_both_trust_the_service(client, namespace):
    certificates, now, port = Certificates(client, namespace), datetime.now(UTC), free_port()
    authorities = []
    async with serve(web.Application(), f"127.0.0.1:{port}", certificates.context):
        for years_ago in (6, 2, 0):
            await certificates.renew(now - timedelta(days=365 * years_ago))
            authorities.append(await published_authority(client, namespace))
        assert authorities[0] == authorities[1] != authorities[2]
        for authority in authorities[1:]:
            tls = ssl.create_default_context(cadata=authority)
            tls.verify_flags |= ssl.VERIFY_X509_STRICT  # as Python 3.13 has it
            host = f"{RESULTS_SERVICE}.{namespace}.svc"
            _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=tls, server_hostname=host)
            writer.close()
            await writer.wait_closed()


async def test_a_damaged_key_is_named_and_a_removed_one_is_replaced(client, namespace):
    certificates, now = Certificates(client, namespace), datetime.now(UTC)
    await certificates.renew(now)
    first, secret = (
        await published_authority(client, namespace),
        await client.get(SECRET, Key(namespace, RESULTS_TLS)),
    )
    await client.patch(SECRET, secret, {"data": {KEY_FIELD: b64encode(b"text").decode()}})
    with pytest.raises(BadKey, match="remove it"):
        await certificates.renew(now)
    await client.patch(SECRET, secret, {"data": None})
    await certificates.renew(now)
    assert await published_authority(client, namespace) not in ("", first)
