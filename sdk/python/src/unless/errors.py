"""What a call can raise. An outcome, even "too_late", is not an error."""

from ._values import Time


class UnlessError(Exception):
    """The base of this package's errors."""


class APIError(UnlessError):
    """The server, or a proxy before it, answered with an error. `code` is None for a proxy."""

    def __init__(
        self, status: int, detail: str, code: str | None = None, field: str | None = None, retry_after: float = 0
    ) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail
        self.code = code
        self.field = field
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class UnreachableError(UnlessError):
    """The server gave no answer, and nothing was changed."""


class UnknownOutcomeError(UnlessError):
    """The command may have been recorded.

    With `id` and `issued_at`, it is safe to repeat a stamped command other than a `keep`.
    For the others, read the timeline first.
    """

    def __init__(self, message: str, id: str | None = None, issued_at: str | None = None) -> None:
        super().__init__(message)
        self.id = id
        self.issued_at = Time.parse(issued_at) if issued_at else None


class WebhookError(UnlessError):
    """A request is not a signed delivery of this kind. Answer it with a 401."""


class WorkerError(UnlessError):
    """A worker's own trouble. `on_error` is given those that it outlives, and `run` raises one that ends it."""


class Abandoned(WorkerError):
    """A handler has outlasted its stop, and is given up. The error's note says where it is stuck."""
