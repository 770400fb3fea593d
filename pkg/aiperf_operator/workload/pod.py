"""The benchmark pod. It passes the `restricted` Pod Security level, and holds no token for the apiserver."""

from aiperf_operator.api.job_spec import AIPerfJobSpec
from aiperf_operator.api.names import UPLOAD_AUDIENCE, WORKLOAD_LABEL
from aiperf_operator.workload.options import WorkloadOptions
from aiperf_operator.workload.sizing import PodSize, resources
from controller_runtime import Object

CONTAINER = "aiperf"
RUNNER_FILE, PLAN_FILE = "runner.pyz", "plan.json"
RUN_FOLDER, SCRATCH_FOLDER, TOKEN_FOLDER = "/aiperf/run", "/aiperf/scratch", "/aiperf/token"
TOKEN_FILE = f"{TOKEN_FOLDER}/token"
RUNNER_ARGUMENTS = (f"{RUN_FOLDER}/{PLAN_FILE}", SCRATCH_FOLDER, "/dev/termination-log")
GRACE_SECONDS = 120

ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "kubectl.kubernetes.io/default-container": CONTAINER,
}
RESTRICTED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
# Fields of podTemplate that mean the same in a pod.
PASSED_THROUGH = {
    *("node_selector", "tolerations", "affinity", "topology_spread_constraints", "scheduler_name"),
    *("image_pull_secrets", "service_account_name", "share_process_namespace", "priority_class_name"),
    *("runtime_class_name", "host_aliases", "dns_policy", "dns_config"),
}


def grace_seconds(spec: Object) -> int:
    return int((spec.get("podTemplate") or {}).get("terminationGracePeriodSeconds", GRACE_SECONDS))


def secret_paths(spec: AIPerfJobSpec) -> list[str]:
    """Where the container has a volume that holds credentials."""
    template = spec.pod_template
    extra = template.extra_pod_spec.get("volumes")
    volumes = [*template.volumes, *(extra if isinstance(extra, list) else ())]
    names = [volume.get("name") for volume in volumes if _holds_secrets(volume)]
    return [str(mount.get("mountPath")) for mount in template.volume_mounts if mount.get("name") in names]


def _holds_secrets(volume: object) -> bool:
    match volume:
        case {"secret": dict()} | {"serviceAccountToken": dict()}:
            return True
        case {"csi": {"driver": str(driver)}}:
            return driver.startswith("secrets-store")
        case {"projected": {"sources": list(sources)}}:
            return any(map(_holds_secrets, sources))
    return False


def pod_template(
    spec: AIPerfJobSpec,
    options: WorkloadOptions,
    labels: dict[str, str],
    config_map: str,
    size: PodSize,
    *,
    spread: bool,
    env: dict[str, str] | None = None,
) -> Object:
    template = spec.pod_template
    mounts = {
        RUN_FOLDER: {"name": "aiperf-run", "configMap": {"name": config_map}},
        SCRATCH_FOLDER: {"name": "aiperf-scratch", "emptyDir": {}},
        "/tmp": {"name": "aiperf-tmp", "emptyDir": {}},
        "/home/aiperf": {"name": "aiperf-home", "emptyDir": {}},
    }
    if options.results_url:
        token = {
            "serviceAccountToken": {"audience": UPLOAD_AUDIENCE, "path": "token", "expirationSeconds": 3600}
        }
        mounts[TOKEN_FOLDER] = {"name": "aiperf-token", "projected": {"sources": [token]}}
    for taken in template.volume_mounts:  # so a user can put scratch space on a volume of their own
        mounts.pop(str(taken.get("mountPath")), None)
    given = {variable["name"] for variable in template.env}
    ours = {
        name: value for name, value in {"HOME": "/home/aiperf", **(env or {})}.items() if name not in given
    }

    container = {
        "name": CONTAINER,
        "image": spec.image or options.default_image,
        **({"imagePullPolicy": spec.image_pull_policy} if spec.image_pull_policy else {}),
        "command": ["python", f"{RUN_FOLDER}/{RUNNER_FILE}", *RUNNER_ARGUMENTS],
        "workingDir": SCRATCH_FOLDER,
        "env": [*({"name": name, "value": value} for name, value in ours.items()), *template.env],
        "resources": resources(spec, size),
        "securityContext": _merged(
            {**RESTRICTED, "readOnlyRootFilesystem": True}, template.container_security_context
        ),
        "volumeMounts": [{"name": v["name"], "mountPath": path} for path, v in mounts.items()]
        + template.volume_mounts,
    }
    identity = (
        dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), options.pod_uid) if options.pod_uid else {}
    )
    security = {
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
        "fsGroupChangePolicy": "OnRootMismatch",  # else every start walks a whole volume of datasets
        **identity,
    }
    grace = template.termination_grace_period_seconds
    pod = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # a Service named aiperf-something would set the engine's own variables
        "terminationGracePeriodSeconds": GRACE_SECONDS if grace is None else grace,
        "securityContext": _merged(security, template.pod_security_context),
        "initContainers": [
            _merged({"securityContext": RESTRICTED}, each) if not _is_privileged(each) else each
            for each in template.init_containers
        ],
        "containers": [container],
        "volumes": [*mounts.values(), *template.volumes],
        **({"topologySpreadConstraints": [_soft_spread(labels)]} if spread else {}),
        **template.model_dump(include=PASSED_THROUGH, by_alias=True, exclude_unset=True),
    }
    extra = template.extra_pod_spec
    pod = _merged(pod, extra) | {"restartPolicy": "Never"}  # a restart would send the load again
    if isinstance(extra.get("volumes"), list):
        pod["volumes"] = [*mounts.values(), *template.volumes, *extra["volumes"]]
    metadata = {"labels": template.labels | labels, "annotations": ANNOTATIONS | template.annotations}
    return {"metadata": metadata, "spec": pod}


def _is_privileged(container: Object) -> bool:
    context = container.get("securityContext")
    return isinstance(context, dict) and bool(context.get("privileged"))


def _soft_spread(labels: dict[str, str]) -> Object:
    return {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {WORKLOAD_LABEL: labels[WORKLOAD_LABEL]}},
    }


def _merged(base: Object, overrides: Object) -> Object:
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in overrides.items()
    }
