"""Which stored runs are wanted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Plural = Literal["aiperfjobs", "aiperfsweeps"]
Scope = tuple[str, Plural]  # a namespace and a kind: what one right to list covers


@dataclass(frozen=True)
class Query:
    """A run must fit every field that is set."""

    scopes: Collection[Scope] | None = None
    name: str = ""
    run: str = ""  # a name, or a run's id
    id: str = ""  # a run's id, or its resource's UID
    uids: Collection[str] | None = None  # of resources
    except_uids: Collection[str] = ()
    unless_judged: Collection[str] = ()  # of these resources, only the runs that have a verdict
    labels: Mapping[str, str] = field(default_factory=dict)
    without_label: str = ""
    words: Sequence[str] = ()  # each a part of the name, the phase or the reason, in any case
    judged: bool | None = None  # it has a verdict
    passed: bool | None = None  # and that is good or was accepted, for a run that is whole
    before: float | None = None  # when it was created

    @staticmethod
    def of(namespace: str, plural: Plural, **fields: Any) -> "Query":
        return Query([(namespace, plural)], **fields)
