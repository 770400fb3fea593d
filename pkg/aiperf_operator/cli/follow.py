"""Follows one resource by watch, through dropped connections and restarts of the apiserver."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiperf_operator.cli.errors import CommandError, ExitCode
from aiperf_operator.cli.output.display import say
from aiperf_operator.cli.submit import is_passing
from controller_runtime import Client, Kind, Object, Selection
from controller_runtime.errors import ConfigError, KubernetesError
from controller_runtime.informer import SILENCE_LIMIT, WATCH_SECONDS
from controller_runtime.meta import key_of, uid_of

OUTAGE_SECONDS = 900
MAX_PAUSE_SECONDS = 10


async def versions(client: Client, kind: Kind, resource: Object) -> AsyncGenerator[Object]:
    """Its present state, and each later one. Raises CommandError once it is deleted."""
    namespace, name = key_of(resource)
    selection = Selection(namespace, fields=f"metadata.name={name}")
    deleted = CommandError(f"the {kind.kind} {name} was deleted before it ended", ExitCode.CANCELLED)
    lost_at, pause = None, 0.25
    while True:
        try:
            # A list gives a version to watch from. The resource's own may be too old for that.
            page = await client.request("GET", kind.path(namespace), params=selection.params())
            if [uid_of(each) for each in page["items"]] != [uid_of(resource)]:
                raise deleted
            yield page["items"][0]
            lost_at, pause, version = None, 0.25, page["metadata"]["resourceVersion"]
            watch = client.watch(kind, selection, version, seconds=WATCH_SECONDS[0], silence=SILENCE_LIMIT)
            async with aclosing(watch):
                async for change, obj in watch:
                    if change != "BOOKMARK":
                        yield obj
                    if change == "DELETED":
                        raise deleted
        except KubernetesError as error:
            # A login plugin needs the network too.
            passing = is_passing(error) or isinstance(error, ConfigError)
            if not passing or (lost_at and time.monotonic() > lost_at + OUTAGE_SECONDS):
                raise CommandError(
                    f"cannot follow {name}, which goes on unless you cancel it: {error}"
                ) from error
            if lost_at is None:
                lost_at = time.monotonic()
                say(f"Reconnecting: {error}")
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
        await asyncio.sleep(pause)
