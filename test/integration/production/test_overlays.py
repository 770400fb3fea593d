"""Each overlay is applied as it is. Its containers then run as processes, with its flags and its accounts."""

import json
import os
import re
from contextlib import ExitStack

import pytest

from aiperf_operator.api.names import RESULTS_AUDIENCE
from controller_runtime.envtest import ControlPlane, ManagedProcess, free_port, open_crd, port_is_open
from hack import deploy
from hack.tools import envtest_assets
from test.integration.service.conftest import s3 as s3
from test.utils.jobs import Jobs, job_spec
from test.utils.overlays import CONFIG, combine
from test.utils.results import call
from test.utils.servers import COMMAND
from test.utils.waiting import consistently

pytestmark = [pytest.mark.gpu_0, pytest.mark.integration, pytest.mark.timeout(180)]

OVERLAYS = {path.name: path for path in (CONFIG / "default", *sorted((CONFIG / "overlays").iterdir()))}
MANAGER, RESULTS = "aiperf-operator-manager", "aiperf-operator-results"


@pytest.fixture(scope="module")
def apiserver(tmp_path_factory):
    """Its own, as these managers watch every namespace."""
    with ControlPlane(tmp_path_factory.mktemp("overlays"), assets=envtest_assets()) as plane:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            plane.kubectl("create", "-f-", stdin=json.dumps(open_crd("monitoring.coreos.com/v1", kind)))
        plane.install_crds("-k", CONFIG / "crd")
        yield plane


@pytest.fixture
def install(apiserver, namespace):
    """Returns the operator's namespace. The namespaced overlays go into the test's own."""
    with ExitStack() as stack:

        def apply(overlay, *flags):
            manifests = deploy.render(overlay)
            home = manifests[-1]["metadata"].get("namespace", namespace)
            removable = (each for each in manifests if not deploy.is_kept(each))
            stream = "\n".join(map(json.dumps, removable))
            stack.callback(
                apiserver.kubectl, f"-n={home}", "delete", "--ignore-not-found", "-f-", stdin=stream
            )
            done = apiserver.kubectl(f"-n={home}", "apply", "--server-side", "-k", overlay, *flags)
            assert done.stderr == ""  # Pod Security would warn here
            return home

        yield apply


@pytest.fixture
def run_pod(apiserver, tmp_path, logs):
    """Stands in for the kubelet. Only addresses and paths differ from the Deployment's."""
    with ExitStack() as stack:

        def get(home, *what):
            return apiserver.kubectl(f"-n={home}", *what).stdout.strip()

        def run(home, name, *flags, **local):
            pod = json.loads(get(home, "get", "deployment", name, "-ojson"))["spec"]["template"]["spec"]
            container, account = pod["containers"][0], pod["serviceAccountName"]
            env = {each["name"]: each.get("value", "") for each in container["env"]}
            env |= {"POD_NAMESPACE": home} | {key: value for key, value in local.items() if key in env}
            env |= local if "envFrom" in container else {}
            args = [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], arg) for arg in container["args"]]
            if any("--results-token-file" in arg for arg in args):
                token = get(home, "create", "token", account, f"--audience={RESULTS_AUDIENCE}")
                (tmp_path / "token").write_text(token)
                args.append(f"--results-token-file={tmp_path / 'token'}")
            user = {"token": get(home, "create", "token", account)}
            env["KUBECONFIG"] = str(apiserver.write_kubeconfig(tmp_path / name, user=user))
            probes = free_port()
            args += [f"--health-probe-bind-address=127.0.0.1:{probes}", "--metrics-bind-address=0", *flags]
            return stack.enter_context(
                ManagedProcess(
                    [COMMAND, *args],
                    env=os.environ | env,
                    log=logs / f"{name}.log",
                    ready=lambda: (
                        port_is_open(probes) and call(f"http://127.0.0.1:{probes}/readyz")[0] == 200
                    ),
                )
            )

        yield run


def may(apiserver, user, *question):
    return apiserver.kubectl("auth", "can-i", f"--as={user}", *question, check=False).stdout.startswith("yes")


@pytest.mark.pre_merge
@pytest.mark.parametrize("name", OVERLAYS)
def test_it_applies_without_drift_and_its_selectors_find_its_pods(apiserver, install, name):
    home = install(OVERLAYS[name])
    assert apiserver.kubectl(f"-n={home}", "diff", "--server-side", "-k", OVERLAYS[name]).stdout == ""

    listing = apiserver.kubectl(f"-n={home}", "get", "deploy,svc,netpol,pdb", "-ojson").stdout
    objects = json.loads(listing)["items"]
    pods = [each["spec"]["template"] for each in objects if each["kind"] == "Deployment"]
    for each in objects:
        selector = each["spec"].get("podSelector") or each["spec"]["selector"]
        wanted = selector.get("matchLabels", selector).items()
        (pod,) = (pod for pod in pods if wanted <= pod["metadata"]["labels"].items())
        ports = {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
        assert {port["targetPort"] for port in each["spec"].get("ports", ())} <= ports
    for pod in pods:
        pod |= {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "restricted"}}
        apiserver.kubectl(f"-n={home}", "create", "--dry-run=server", "-f-", stdin=json.dumps(pod))


@pytest.mark.post_merge
@pytest.mark.parametrize("name", OVERLAYS)
async def test_its_processes_launch_a_job(install, run_pod, jobs, name, tmp_path, request):
    home, port = install(OVERLAYS[name]), free_port()
    stores = name not in ("no-storage", "namespaced")
    if stores:
        store = {"AIPERF_RESULTS_STORE": str(tmp_path / "store")}
        if name == "object-storage":  # what its Secret would hold
            bucket = request.getfixturevalue("s3").settings
            store = {"AIPERF_RESULTS_STORE": bucket["store"], **bucket["env"]}
        run_pod(
            home,
            RESULTS,
            f"--bind-address=127.0.0.1:{port}",
            "--admin-port=0",
            "--plain-upload-address=0",
            "--tls",
            **store,
        )
    url = f"https://127.0.0.1:{port}"
    run_pod(home, MANAGER, f"--leader-election-namespace={home}", AIPERF_OPERATOR_RESULTS_URL=url)

    await jobs.create(job_spec())
    pod = (await jobs.released_workload())["spec"]["template"]["spec"]
    assert any(volume["name"] == "aiperf-token" for volume in pod["volumes"]) == stores
    assert ("runAsUser" in pod["securityContext"]) == (name != "openshift")
    if name.startswith("namespaced"):
        elsewhere = Jobs(jobs.client, "default")
        await elsewhere.create(job_spec(), name)

        async def untouched():
            return not await elsewhere.status(name)

        await consistently(untouched)


@pytest.mark.pre_merge
@pytest.mark.parametrize("storage", ["object-storage", "no-storage"])
def test_all_components_combine_for_one_who_owns_just_a_namespace(
    apiserver, install, namespace, tmp_path, storage
):
    kubectl = (f"-n={namespace}", "create")
    apiserver.kubectl(*kubectl, "rolebinding", "owner", "--clusterrole=cluster-admin", "--user=owner")
    components = ("high-availability", storage, "openshift", "prometheus", "namespaced")
    install(combine(tmp_path, "default", *components, namespace=namespace), "--as=owner")

    deployments = json.loads(apiserver.kubectl(f"-n={namespace}", "get", "deploy", "-ojson").stdout)["items"]
    manager, *results = (each["spec"] for each in deployments)
    assert manager["replicas"] == 2
    assert manager["template"]["spec"]["containers"][0]["args"][-2:] == [
        "--pod-uid=0",
        "--namespace=$(POD_NAMESPACE)",
    ]
    assert [each["replicas"] for each in results] == [1] * (storage == "object-storage")
    assert not re.search('"(fsGroup|runAsUser|persistentVolumeClaim)"', json.dumps(deployments))
    account = f"system:serviceaccount:{namespace}:{MANAGER}"
    assert may(apiserver, account, f"-n={namespace}", "create", "jobs")
    assert not may(apiserver, account, "-n=default", "list", "aiperfjobs")
    assert not may(apiserver, account, "create", "tokenreviews")


@pytest.mark.pre_merge
def test_neither_account_can_read_others_secrets_or_enter_pods(apiserver, install):
    home = install(OVERLAYS["default"])
    for account in (MANAGER, RESULTS):
        user = f"system:serviceaccount:{home}:{account}"
        assert may(apiserver, user, "-A", "watch", "aiperfjobs")
        for question in ("get secrets", "list secrets", "watch secrets", "create pods --subresource=exec"):
            assert not may(apiserver, user, f"-n={home}", *question.split())


@pytest.mark.pre_merge
@pytest.mark.parametrize("name", OVERLAYS)
def test_no_binding_is_one_that_hardened_gke_refuses(name):
    subjects = {
        subject["name"] for each in deploy.render(OVERLAYS[name]) for subject in each.get("subjects", ())
    }
    assert subjects
    assert not subjects & {"system:authenticated", "system:unauthenticated", "system:anonymous"}


@pytest.mark.pre_merge
def test_gitops_tools_are_told_to_keep_what_undeploy_keeps():
    for each in deploy.render(OVERLAYS["default"]):
        prune = each["metadata"].get("annotations", {}).get("kustomize.toolkit.fluxcd.io/prune")
        assert (prune == "disabled") == deploy.is_kept(each)
