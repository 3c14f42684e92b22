"""One error type for every way in which a request can fail."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from vpa_core.api.codec import Malformed, decode
from vpa_core.api.meta import View


class Cause(View, frozen=True):
    reason: str = ""
    message: str = ""
    field: str = ""


class _Details(View, frozen=True):
    causes: tuple[Cause, ...] = ()


class _Status(View, frozen=True):
    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details = _Details()


class ApiError(Exception):
    """`status` is the HTTP status, or 0 if no usable answer came, so the request may have taken effect."""

    def __init__(self, status: int, message: str, reason: str = "", causes: tuple[Cause, ...] = ()) -> None:
        super().__init__(f"{status} {message}" if status else message)
        self.status = status
        self.message = message
        self.reason = reason
        self.causes = causes
        self.retry_after = 0
        """The seconds for which a busy server asked to be left alone."""

    @classmethod
    def from_answer(cls, status: int, body: bytes) -> Self:
        try:
            answer = decode(body, _Status)
        except Malformed:
            return cls(status, body[:200].decode(errors="replace").strip())
        return cls(status or answer.code, answer.message, answer.reason, answer.details.causes)

    @property
    def is_transient(self) -> bool:
        """The same request may succeed later. A 401 passes once the token is refreshed."""
        return self.status in (0, 401, 408, 429) or self.status >= 500

    @property
    def is_not_found(self) -> bool:
        return self.status == 404

    @property
    def is_conflict(self) -> bool:
        return self.status == 409

    @property
    def is_unauthorized(self) -> bool:
        """RBAC said no. Quota and LimitRange also answer 403, and only the text tells them apart."""
        return self.status == 403 and " cannot " in self.message and " resource " in self.message

    def advice(self, permission: str) -> str:
        """A sentence to append to a message, if granting `permission` would mend this."""
        return f" Grant {permission}." if permission and self.is_unauthorized else ""

    def cause(self, *reasons: str) -> Cause | None:
        return next((cause for cause in self.causes if cause.reason in reasons), None)


@contextmanager
def suppress_status(*statuses: int) -> Iterator[None]:
    """As `contextlib.suppress`, for the API's answers with these HTTP statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise
