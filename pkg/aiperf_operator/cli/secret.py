"""The Secret that carries a run's credentials from the user's shell to its pods. It goes with the run."""

import os
import secrets
from collections.abc import Mapping

from aiperf_operator.api.names import GROUP
from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.validate.variables import from_secret
from controller_runtime import Client, Kind, Object
from controller_runtime.errors import Forbidden
from controller_runtime.kinds import SECRET
from controller_runtime.meta import annotations_of, controller_reference, key_of

# The variables in it, so that a rerun can make one of its own.
VARIABLES_ANNOTATION = f"{GROUP}/shell-credentials"


async def prepare(client: Client, resource: Object, credentials: Mapping[str, str]) -> Object:
    """Points the resource at a Secret that is yet to be created, once it is known that the user may."""
    namespace, name = key_of(resource)
    metadata = {"namespace": namespace, "name": f"{name}-credentials-{secrets.token_hex(3)}"}
    secret = {"metadata": metadata, "immutable": True, "stringData": dict(credentials)}
    try:
        await client.create(SECRET, secret, dry_run=True)
    except Forbidden as error:
        raise CommandError(
            f"{', '.join(credentials)} must go through a Secret, and you may not create one in {namespace}; "
            "ask for that right, or fill the variable from an existing Secret in podTemplate.env"
        ) from error
    from_secret(resource["spec"], metadata["name"], list(credentials))
    resource["metadata"]["annotations"][VARIABLES_ANNOTATION] = ",".join(credentials)
    return secret


def owned_by(secret: Object, kind: Kind, owner: Object) -> Object:
    reference = controller_reference(kind, owner) | {"blockOwnerDeletion": False}  # which takes more rights
    return secret | {"metadata": secret["metadata"] | {"ownerReferences": [reference]}}


def read_again(earlier: Object) -> dict[str, str]:
    """For a rerun. The earlier Secret goes with its run, and the user need have no right to read it."""
    variables = [name for name in annotations_of(earlier).get(VARIABLES_ANNOTATION, "").split(",") if name]
    if missing := [name for name in variables if not os.environ.get(name)]:
        raise CommandError(
            f"{key_of(earlier).name} got its credentials from `run`; "
            f"export {', '.join(missing)}, or run its config again",
            ExitCode.INVALID,
        )
    return {name: os.environ[name] for name in variables}
