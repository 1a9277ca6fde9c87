"""A real server, a proxy that loses answers, and one way to drive both clients."""

import asyncio
import inspect
import json
import queue
import ssl
import subprocess
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, cast

import httpx

from unless import AsyncKind, AsyncUnless, AsyncWorker, Job, Kind, Unless, WorkerError, wire

ROOT = Path(__file__).parents[3]
TOKEN = "a-token-for-the-python-tests"
PATIENCE = 20


class Server:
    def __init__(self, binary: str, folder: Path, *flags: str) -> None:
        self._command = [binary, "serve", "--data", str(folder), "--sync", "interval", "--log-level", "error", *flags]
        self.url = "http://127.0.0.1:0"
        self.start()

    def start(self) -> None:
        command = [*self._command, "--listen", self.url.removeprefix("http://")]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={"UNLESS_TOKEN": TOKEN})
        assert self._process.stdout
        self.url = self._process.stdout.readline().removeprefix("listening on ").strip()
        assert self.url.startswith("http://127.0.0.1:")

    def kill(self) -> None:
        self._process.kill()
        self._process.communicate()


@contextmanager
def listening(answer: Callable[[BaseHTTPRequestHandler, bytes], None]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))

        do_GET = do_POST

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Proxy:
    """Passes requests on. An entry of `delay`, `lose` or `refuse` spoils the next request to its path.

    Each key of `swap` is replaced by its value in every answer.
    """

    url: str

    def __init__(self, server: Server) -> None:
        self._server = server
        self.sent: list[tuple[str, bytes]] = []
        self.delay: dict[str, Callable[[], object]] = {}
        self.lose: dict[str, Callable[[], object]] = {}
        self.refuse: dict[str, tuple[int, str]] = {}
        self.swap: dict[bytes, bytes] = {}

    def bodies(self, path: str) -> list[Any]:
        return [json.loads(body) for to, body in self.sent if to == path]

    def answer(self, request: BaseHTTPRequestHandler, body: bytes) -> None:
        self.sent.append((request.path, body))
        if first := self.delay.pop(request.path, None):
            first()
        if refusal := self.refuse.pop(request.path, None):
            request.send_response(refusal[0])
            request.send_header("Retry-After", refusal[1])
            request.end_headers()
            return
        headers = {"Authorization": request.headers["Authorization"]}
        with suppress(httpx.TransportError, ConnectionError):
            url = self._server.url + request.path
            answer = httpx.request(request.command, url, content=body, headers=headers, timeout=40, verify=_TLS)
            if meanwhile := self.lose.pop(request.path, None):
                meanwhile()
                return
            request.send_response(answer.status_code)
            request.end_headers()
            content = answer.content
            for old, new in self.swap.items():
                content = content.replace(old, new)
            request.wfile.write(content)


_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the system's certificates for each client is slow.
_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, daemon=True).start()


def _await(call: Coroutine[Any, Any, Any]) -> Any:
    return asyncio.run_coroutine_threadsafe(call, _loop).result(PATIENCE)


class _Awaited:
    """Gives an async client or kind the blocking one's shape, by running its calls on an event loop."""

    def __init__(self, inner: object) -> None:
        self.inner = inner

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.inner, "aclose" if name == "close" else name)

        def items(source: Any) -> Iterator[Any]:
            async def step() -> Any:
                return await anext(source, None)

            yield from iter(lambda: _await(step()), None)

        def call(*args: Any, **kwargs: Any) -> Any:
            result = member(*args, **kwargs)
            if inspect.iscoroutine(result):
                return _await(result)
            if inspect.isasyncgen(result):
                return items(result)
            return _Awaited(result) if isinstance(result, AsyncKind) else result

        return call if callable(member) else member


def connect(flavor: str, url: str, token: str = TOKEN, retry_for: float = PATIENCE) -> Unless:
    if flavor == "sync":
        return Unless(url, token=token, retry_for=retry_for, verify=_TLS)
    return cast(Unless, _Awaited(AsyncUnless(url, token=token, retry_for=retry_for, verify=_TLS)))


class Working:
    """A running worker. If `handle` returns True, the job goes on until it is stopped in its flavor's way."""

    def __init__(
        self, kind: Kind[Any], handle: Callable[[Job[Any]], bool | None] = lambda _: False, concurrency: int = 8
    ) -> None:
        self.started: queue.Queue[Job[Any]] = queue.Queue()
        self.stopped: queue.Queue[Job[Any]] = queue.Queue()

        def blocking(job: Job[Any]) -> None:
            self.started.put(job)
            if handle(job) and job.stop.wait():
                self.stopped.put(job)
                job.raise_if_stopped()

        async def awaiting(job: Job[Any]) -> None:
            self.started.put(job)
            if handle(job):
                try:
                    await asyncio.Event().wait()
                except asyncio.CancelledError:
                    self.stopped.put(job)
                    raise

        is_async = isinstance(cast(object, kind), _Awaited)
        self._worker: Any = kind.worker(
            cast(Any, awaiting if is_async else blocking), concurrency=concurrency, shutdown_timeout=0.2
        )
        self._pool = ThreadPoolExecutor(1)
        self.run = self._pool.submit(lambda: asyncio.run(self._worker.run()) if is_async else self._worker.run())

    def __enter__(self) -> "Working":
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.stop()
        self.run.result(PATIENCE)
        self._pool.shutdown()

    def next(self) -> Job[Any]:
        return self.started.get(timeout=PATIENCE)


@contextmanager
def running(kind: Kind[Any], handler: Any, **options: Any) -> Iterator[Future[None]]:
    worker: Any = kind.worker(handler, **{"shutdown_timeout": 0, **options})
    pool = ThreadPoolExecutor(1)
    run = pool.submit(lambda: asyncio.run(worker.run()) if isinstance(worker, AsyncWorker) else worker.run())
    try:
        yield run
    finally:
        worker.stop()
        error = run.exception(PATIENCE)
        assert error is None or isinstance(error, WorkerError)


def reaches(client: Unless, kind: str, key: str, state: wire.State) -> wire.StreamEvent:
    """Wait until one of the key's actions has been in the state."""
    found: queue.Queue[wire.StreamEvent] = queue.Queue()
    events = client.events(kind=kind, key=key, cursor="start")
    threading.Thread(target=lambda: found.put(next(e for e in events if e.state == state)), daemon=True).start()
    return found.get(timeout=PATIENCE)
