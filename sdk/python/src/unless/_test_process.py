"""The process of a server on fake time."""

import json
import os
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from weakref import WeakSet

_START_TIMEOUT = 60
_STOP_TIMEOUT = 15
_LOG_LINES = 200

# These could send a test's commands or traces to a real service.
_WITHHELD = ("UNLESS_", "OTEL_")

_running: WeakSet["ServerProcess"] = WeakSet()


def _find_program() -> str:
    given = os.environ.get("UNLESS_BIN")
    if found := shutil.which(given or "unless"):
        return found
    if given:
        raise FileNotFoundError(f"UNLESS_BIN is {given!r}, but that is no program")
    raise FileNotFoundError("the program unless is not on the PATH: install it, or give its path in UNLESS_BIN")


class ServerProcess:
    """It has one end of a pipe, and stops when the other is closed, as it is when this process dies."""

    def __init__(self, flags: Sequence[str], env: Mapping[str, str]) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(_WITHHELD)}
        fixed = ["serve", "--fake-time", "--stop-with-stdin", "--json", "--listen=127.0.0.1:0", "--log-level=warn"]
        self._process = subprocess.Popen(
            [_find_program(), *fixed, *flags],
            env={**inherited, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self._owner = os.getpid()
        _running.add(self)
        self._log: deque[str] = deque(maxlen=_LOG_LINES)
        self._url: Future[str | None] = Future()
        self._reader = threading.Thread(target=self._read, name="unless-server-log", daemon=True)
        self._reader.start()
        try:
            url = self._url.result(_START_TIMEOUT)
        except TimeoutError:
            url = None
        if url is None:
            self.close()
            raise RuntimeError(f"unless serve did not start:\n{self.take_log()}")
        self.url = url

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if line.startswith(b'{"url":') and not self._url.done():
                    self._url.set_result(json.loads(line)["url"])
                else:
                    self._log.append(line.decode(errors="replace"))
        if not self._url.done():
            self._url.set_result(None)

    def take_log(self) -> str:
        """Return the last warnings and errors since the previous call."""
        return "".join(self._log.popleft() for _ in range(len(self._log)))

    def let_go(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def close(self) -> None:
        self.let_go()
        if os.getpid() != self._owner:
            return
        try:
            self._process.wait(_STOP_TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._reader.join(_STOP_TIMEOUT)


def _let_go_in_child() -> None:
    """A forked child's copy of the pipe would keep the server alive after its parent."""
    for process in _running:
        process.let_go()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go_in_child)
