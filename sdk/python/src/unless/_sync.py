"""The blocking client. It runs the async client's code over a blocking transport, with the same signatures."""

import inspect
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack, get_origin, overload

from . import wire
from ._client import AsyncUnless
from ._drivers import Transaction
from ._inbox import Inbox
from ._job import Job
from ._kind import AsyncKind, ScheduleOptions
from ._options import CancelAllOptions, CancelOptions, CountdownOptions, EraseAllOptions, EraseOptions, SkipOptions
from ._outbox import Receipt
from ._readers import digest_reader, payload_reader
from ._steps import Step
from ._supervisor import Limits
from ._transport import DEFAULT_URL, BlockingTransport, complete
from ._troubles import ErrorHook
from ._values import Duration
from ._worker import Worker

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    @wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        return complete(method(*args, **kwargs))

    return call


def _iterating(method: Callable[P, AsyncGenerator[T, None]]) -> Callable[P, Generator[T, None, None]]:
    @wraps(method)
    def iterate(*args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(*args, **kwargs)
        try:
            while True:
                yield complete(anext(items))
        except StopAsyncIteration:
            return
        finally:
            complete(items.aclose())

    return iterate


def _with_blocking_methods(source: type, attribute: str) -> Callable[[type[T]], type[T]]:
    """Give a class each public method of `source` that it lacks, to call on the object in its `attribute`.

    They must be on the class for `create_autospec` and `patch.object` to find them. Type checkers
    keep a generic method's types only on an instance, so `__init__` lists them again, for those alone.
    """

    def forward(method: Callable[..., Any]) -> Callable[..., Any]:
        returns: object = get_origin(method.__annotations__["return"])
        if inspect.iscoroutinefunction(method):
            call = _blocking(method)
        elif returns is AsyncGenerator:
            call = _iterating(method)
        else:
            call = method

        @wraps(method)
        def forwarded(self: object, /, *args: Any, **kwargs: Any) -> Any:
            return call(getattr(self, attribute), *args, **kwargs)

        return forwarded

    def decorate(target: type[T]) -> type[T]:
        for name, method in inspect.getmembers(source, inspect.isfunction):
            if not name.startswith("_") and name != "aclose" and not hasattr(target, name):
                setattr(target, name, forward(method))
        return target

    return decorate


class _OverBlockingTransport(AsyncUnless):
    _transport = BlockingTransport
    _blocking = True


@_with_blocking_methods(AsyncKind, "_kind")
class Kind(Generic[T]):
    """A kind whose payloads are of the type T. It has the methods of `AsyncKind`, but they block."""

    name: str = ""  # A mock made from the class has only what the class has.

    def __init__(self, kind: AsyncKind[T]) -> None:
        self._kind = kind
        self.name = kind.name
        if TYPE_CHECKING:
            self.decode = kind.decode
            self.verify_webhook = kind.verify_webhook
            self.schedule_many = _blocking(kind.schedule_many)
            self.reschedule = _blocking(kind.reschedule)
            self.update = _blocking(kind.update)
            self.retry = _blocking(kind.retry)
            self.compensate = _blocking(kind.compensate)
            self.pause = _blocking(kind.pause)
            self.resume = _blocking(kind.resume)
            self.pause_series = _blocking(kind.pause_series)
            self.resume_series = _blocking(kind.resume_series)
            self.paused = _blocking(kind.paused)
            self.get = _blocking(kind.get)
            self.timeline = _blocking(kind.timeline)
            self.wait_for = _blocking(kind.wait_for)
            self.lookup = _blocking(kind.lookup)

    if TYPE_CHECKING:
        # `_blocking` would keep only the first of the overloads.
        @overload
        def schedule(
            self,
            key: str,
            payload: T = ...,
            *,
            sequence: Sequence[Step[T]] | None = ...,
            **options: Unpack[ScheduleOptions],
        ) -> wire.ScheduleResult: ...
        @overload
        def schedule(
            self,
            key: str,
            payload: T = ...,
            *,
            tx: Transaction,
            sequence: Sequence[Step[T]] | None = ...,
            **options: Unpack[ScheduleOptions],
        ) -> Receipt: ...
        def schedule(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def cancel(self, key: str, **options: Unpack[CancelOptions]) -> wire.CancelResult: ...
        @overload
        def cancel(self, key: str, *, tx: Transaction, **options: Unpack[CancelOptions]) -> Receipt: ...
        def cancel(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def erase(self, key: str, **options: Unpack[EraseOptions]) -> wire.EraseResult: ...
        @overload
        def erase(self, key: str, *, tx: Transaction, **options: Unpack[EraseOptions]) -> Receipt: ...
        def erase(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def skip(self, key: str, **options: Unpack[SkipOptions]) -> wire.SkipResult: ...
        @overload
        def skip(self, key: str, *, tx: Transaction, **options: Unpack[SkipOptions]) -> Receipt: ...
        def skip(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def pause_countdown(
            self, key: str, duration: Duration, **options: Unpack[CountdownOptions]
        ) -> wire.PauseResult: ...
        @overload
        def pause_countdown(
            self, key: str, duration: Duration, *, tx: Transaction, **options: Unpack[CountdownOptions]
        ) -> Receipt: ...
        def pause_countdown(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def resume_countdown(self, key: str, **options: Unpack[CountdownOptions]) -> wire.PauseResult: ...
        @overload
        def resume_countdown(self, key: str, *, tx: Transaction, **options: Unpack[CountdownOptions]) -> Receipt: ...
        def resume_countdown(self, *args: Any, **kwargs: Any) -> Any: ...

    def worker(
        self,
        handler: Callable[[Job[T]], None],
        *,
        concurrency: int = 10,
        shutdown_timeout: float = 20,
        abandon_after: float = 30,
        max_abandoned: int = 100,
        on_error: ErrorHook | None = None,
    ) -> Worker[T]:
        """Make a worker that handles up to `concurrency` jobs at a time.

        A handler that outlasts its stop by `abandon_after` seconds is given up. `run` raises once more than
        `max_abandoned` of those still run. `on_error(error, job)` hears of handlers' errors and the worker's troubles.
        """
        limits = Limits(concurrency, shutdown_timeout, abandon_after, max_abandoned)
        return Worker(self._kind._api.settings, self.name, payload_reader(self._kind._codec), handler, limits, on_error)

    def digest_worker(
        self,
        handler: Callable[[Job[list[T]]], None],
        *,
        concurrency: int = 10,
        shutdown_timeout: float = 20,
        abandon_after: float = 30,
        max_abandoned: int = 100,
        on_error: ErrorHook | None = None,
    ) -> Worker[list[T]]:
        """Make a `worker` whose handler gets a digest's payloads in the order of their stamps.

        An action that is no digest comes as a list of one.
        """
        limits = Limits(concurrency, shutdown_timeout, abandon_after, max_abandoned)
        return Worker(self._kind._api.settings, self.name, digest_reader(self._kind._codec), handler, limits, on_error)


@_with_blocking_methods(AsyncUnless, "_client")
class Unless:
    """A client that threads may share. It has the options and methods of `AsyncUnless`, but they block."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        timeout: float = 35,
        retry_for: float = 30,
        verify: ssl.SSLContext | None = None,
        namespace: str = "default",
    ) -> None:
        self._client = client = _OverBlockingTransport(
            url, token=token, timeout=timeout, retry_for=retry_for, verify=verify, namespace=namespace
        )
        if TYPE_CHECKING:
            self.bulk = _blocking(client.bulk)
            self.stop_bulk = _blocking(client.stop_bulk)
            self.ingest = _blocking(client.ingest)
            self.operation = _blocking(client.operation)
            self.preview = _blocking(client.preview)
            self.errors = _blocking(client.errors)
            self.find_keys = _blocking(client.find_keys)
            self.stats = _blocking(client.stats)
            self.stats_history = _blocking(client.stats_history)
            self.pause_cleaning = _blocking(client.pause_cleaning)
            self.require_encryption = _blocking(client.require_encryption)
            self.import_rows = _blocking(client.import_rows)
            self.repair = _blocking(client.repair)
            self.discard_outbox_row = _blocking(client.discard_outbox_row)
            self.outbox_rows = _iterating(client.outbox_rows)
            self.health = _blocking(client.health)
            self.actions = _iterating(client.actions)
            self.series = _iterating(client.series)
            self.events = _iterating(client.events)
            self.backup = _iterating(client.backup)
            self.export = _iterating(client.export)
            self.preview_erase = _iterating(client.preview_erase)

    if TYPE_CHECKING:
        # `_blocking` would keep only the first of the overloads.
        @overload
        def cancel_all(self, *, wait: Duration | bool = ..., **options: Unpack[CancelAllOptions]) -> wire.Operation: ...
        @overload
        def cancel_all(self, *, tx: Transaction, **options: Unpack[CancelAllOptions]) -> Receipt: ...
        def cancel_all(self, *args: Any, **kwargs: Any) -> Any: ...

        @overload
        def erase_all(self, *, wait: Duration | bool = ..., **options: Unpack[EraseAllOptions]) -> wire.Operation: ...
        @overload
        def erase_all(self, *, tx: Transaction, **options: Unpack[EraseAllOptions]) -> Receipt: ...
        def erase_all(self, *args: Any, **kwargs: Any) -> Any: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        complete(self._client.aclose())

    @overload
    def kind(self, name: str, payload: type[T]) -> Kind[T]: ...
    @overload
    def kind(self, name: str, payload: Any = ...) -> Kind[Any]: ...
    def kind(self, name: str, payload: Any = Any) -> Kind[Any]:
        """Name a kind. Its payload may be a dataclass, a TypedDict, or any other type that msgspec reads."""
        return Kind(self._client.kind(name, payload))

    def inbox(self, database: object = None) -> Inbox:
        """Open the inbox of a pool, an engine, a sessionmaker or Django's alias. `record` alone needs none."""
        return Inbox(self._client.inbox(database))
