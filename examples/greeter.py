"""A whole operator: each ConfigMap labelled `greet` gets a second one that greets its `name`.

python examples/greeter.py
kubectl create configmap ada --from-literal=name=Ada && kubectl label configmap ada greet=yes
kubectl get configmap ada-greeting -o yaml

SIGHUP makes it greet everyone again, and it prints a farewell before a person is deleted.
"""

import asyncio
import signal

from pydantic import BaseModel

from controller_runtime import Key, Manager, ManagerOptions, Object, configure_logging, load_config, typed
from controller_runtime.finalizers import with_finalizer
from controller_runtime.kinds import CONFIG_MAP
from controller_runtime.meta import controller_reference, format_time, key_of

FINALIZER = "example.com/farewell"


class Details(BaseModel):
    name: str


class Person(BaseModel):
    """Only the fields that the reconciler reads."""

    data: Details


class Greeter:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._people = manager.cache.store(CONFIG_MAP, labels={"greet": None})
        self._wake = asyncio.Queue[Key]()
        greetings = manager.cache.store(CONFIG_MAP, labels={"greeting": None})
        greet = typed(self._people, Person, self.greet, on_invalid=self.complain)
        reconcile = with_finalizer(
            manager.client, CONFIG_MAP, self._people, FINALIZER, reconcile=greet, clean_up=self.say_farewell
        )
        controller = manager.controller("greeter", reconcile)
        controller.for_(self._people).owns(greetings, CONFIG_MAP).watches_channel(self._wake)
        self._greeted_at = manager.clock.now()

    async def greet(self, person: Person, obj: Object) -> None:
        def fill(greeting: Object) -> None:
            greeting["metadata"]["labels"] = {"greeting": "yes"}
            greeting["metadata"]["ownerReferences"] = [controller_reference(CONFIG_MAP, obj)]
            greeting["data"] = {
                "text": f"Hello, {person.data.name}",
                "time": format_time(self._greeted_at, micro=True),
            }

        namespace, name = key_of(obj)
        await self._manager.client.create_or_update(CONFIG_MAP, Key(namespace, f"{name}-greeting"), fill)

    async def complain(self, obj: Object, faults: str) -> None:
        self._manager.events.record(CONFIG_MAP, obj, "Invalid", faults, warning=True)

    async def say_farewell(self, obj: Object) -> None:
        """The greeting needs no finalizer: it has an owner, so the garbage collector removes it."""
        print(f"Farewell, {key_of(obj).name}", flush=True)

    def greet_everyone_again(self) -> None:
        self._greeted_at = self._manager.clock.now()
        for obj in self._people.all():
            self._wake.put_nowait(key_of(obj))


async def main() -> None:
    config = await load_config()
    manager = Manager(config, ManagerOptions("greeter", namespaces=[config.namespace]))
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, Greeter(manager).greet_everyone_again)
    manager.stop_on_signals()
    await manager.run()


if __name__ == "__main__":
    configure_logging("info")
    asyncio.run(main())
