"""What a reconciler is, and how to have one that gets a model in place of a key."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from controller_runtime.errors import TerminalError
from controller_runtime.meta import Key, Object
from controller_runtime.store import Store

if TYPE_CHECKING:
    from pydantic import BaseModel

M = TypeVar("M", bound="BaseModel")


@dataclass(frozen=True)
class Result:
    """`requeue_after` asks for another reconcile in that many seconds, unless a change brings one sooner."""

    requeue_after: float | None = None


# Gets a key, never the change: it must work from the present state alone. Raising retries with backoff.
Reconciler = Callable[[Key], Awaitable[Result | None]]


def typed(
    store: Store,
    model: type[M],
    reconcile: Callable[[M, Object], Awaitable[Result | None]],
    on_invalid: Callable[[Object, str], Awaitable[object]] | None = None,
) -> Reconciler:
    """Calls `reconcile` with the object as a `model`, and as it is stored, which is what writes take.

    An object that is gone is skipped. One that does not fit goes to `on_invalid`, and waits for an edit.
    """
    from pydantic import ValidationError  # programs without a typed reconciler do not load pydantic

    async def reconcile_key(key: Key) -> Result | None:
        if (obj := store.get(key)) is None:
            return None
        try:
            parsed = model.model_validate(obj)
        except ValidationError as error:
            # Not pydantic's own text: it quotes the input, which may be a Secret's.
            faults = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            if on_invalid:
                await on_invalid(obj, faults)
            raise TerminalError(f"not a valid {model.__name__}: {faults}") from None
        return await reconcile(parsed, obj)

    return reconcile_key
