"""Lets Kubernetes say who sent a bearer token, and what they may do."""

import hashlib
import time
from collections.abc import Mapping

import orjson
from aiohttp import web

from controller_runtime.client import Client
from controller_runtime.errors import KubernetesError
from controller_runtime.kinds import SUBJECT_ACCESS_REVIEW, TOKEN_REVIEW
from controller_runtime.meta import Kind, Object, pick, status_of
from controller_runtime.rbac import Rule

RBAC = (Rule(TOKEN_REVIEW, "create"), Rule(SUBJECT_ACCESS_REVIEW, "create"))

TOKEN_SECONDS = 60.0
ALLOWED_SECONDS = 300.0
DENIED_SECONDS = 30.0
MAX_REMEMBERED = 10_000


class Reviewer:
    """Raises aiohttp's HTTP errors: 401, 403, or 503 when the apiserver cannot be asked."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._answers: dict[bytes, tuple[float, Object]] = {}

    async def authenticate(self, headers: Mapping[str, str], audience: str | None = None) -> Object:
        """The sender's `UserInfo`. With `audience`, only a token made for it counts."""
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and token.isascii() and token.strip():
            spec = {"token": token.strip(), "audiences": [audience] if audience else []}
            review = await self._review(TOKEN_REVIEW, spec)
            if review.get("authenticated") and (not audience or audience in review.get("audiences", ())):
                return dict(review["user"])
        raise web.HTTPUnauthorized(
            text="send a valid Kubernetes bearer token", headers={"WWW-Authenticate": "Bearer"}
        )

    async def may(self, user: Object, **attributes: Object) -> bool:
        """`attributes` is `resourceAttributes=` or `nonResourceAttributes=`, as in a SubjectAccessReview."""
        subject = {"user": user["username"], **pick(user, "uid", "groups", "extra")}
        return bool((await self._review(SUBJECT_ACCESS_REVIEW, subject | attributes))["allowed"])

    async def _review(self, kind: Kind, spec: Object) -> Object:
        question = hashlib.sha256(orjson.dumps(spec)).digest()
        expiry, answer = self._answers.get(question, (0.0, {}))
        if time.monotonic() < expiry:
            return answer
        try:
            answer = status_of(await self.client.create(kind, {"spec": spec}))
        except KubernetesError as error:
            raise web.HTTPServiceUnavailable(text=f"cannot check your rights: {error}") from error
        granted = TOKEN_SECONDS if kind == TOKEN_REVIEW else ALLOWED_SECONDS
        lifetime = granted if answer.get("authenticated") or answer.get("allowed") else DENIED_SECONDS
        self._answers[question] = time.monotonic() + lifetime, answer
        if len(self._answers) > MAX_REMEMBERED:
            del self._answers[next(iter(self._answers))]
        return answer
