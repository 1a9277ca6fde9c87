"""Workers in processes of their own, which get real signals."""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from harness import PATIENCE, TOKEN, Server

from unless import Kind

PRELUDE = """
import asyncio, multiprocessing, os, signal, sys, threading, time
import unless
from unless import _signals, _supervisor

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
_supervisor._WIND_DOWN = _signals._RETURN_WITHIN = 0.2
url, token, name = sys.argv[1:]
blocking = unless.Unless(url, token=token).kind(name)
awaiting = unless.AsyncUnless(url, token=token).kind(name)

def say(word):
    os.write(1, word.encode() + b"\\n")

def work(job):
    say("began")
    os.read(0, 1)
    job.raise_if_stopped()

async def work_async(job):
    await asyncio.to_thread(work, job)
"""


class Program:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def hears(self, word: str) -> None:
        assert self.process.stdout
        assert self.process.stdout.readline().strip() == word

    def ends(self) -> tuple[int, str]:
        """Let the handlers return, and give the exit status and what the program said."""
        said, _ = self.process.communicate(timeout=PATIENCE)
        return self.process.returncode, said.strip()


@contextmanager
def program(server: Server, kind: Kind[Any], text: str) -> Iterator[Program]:
    command = [sys.executable, "-c", PRELUDE + text, server.url, TOKEN, kind.name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Program(process)
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_signal_lets_the_jobs_of_every_worker_finish(
    flavor: str, server: Server, kind: Kind[Any], number: int
) -> None:
    text = f"""
def work_longer(job):
    work(job)
    time.sleep(0.3)
threading.Thread(target=blocking.worker(work_longer, concurrency=1).run, daemon=True).start()
async def main():
    await asyncio.gather(*(awaiting.worker(work_async, concurrency=1).run() for _ in range(2)))
try:
    blocking.worker(work, concurrency=1).run() if {flavor == "sync"} else asyncio.run(main())
except KeyboardInterrupt:
    say("interrupted")
assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""
    keys = ["a", "b"] if flavor == "sync" else ["a", "b", "c"]
    with program(server, kind, text) as running:
        for key in keys:
            kind.schedule(key, after="0s")
            running.hears("began")
        running.process.send_signal(number)
        assert running.ends() == (0, "interrupted" if number == signal.SIGINT else "")
    assert {kind.timeline(key).actions[0].state for key in keys} == {"completed"}


def test_the_programs_own_handler_is_left_alone(flavor: str, server: Server, kind: Kind[Any]) -> None:
    text = """
worker = blocking.worker(work)
signal.signal(signal.SIGTERM, lambda *_: (say("own"), sys.exit(3)))
worker.run()
"""
    if flavor == "async":
        text = """
async def main():
    async def handle(job):
        assert signal.getsignal(signal.SIGTERM) is own or say("stolen")
        await work_async(job)
    worker = awaiting.worker(handle)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lambda: (say("own"), worker.stop()))
    own = signal.getsignal(signal.SIGTERM)
    await worker.run()
    return 3
sys.exit(asyncio.run(main()))
"""
    kind.schedule("k", after="0s")
    with program(server, kind, text) as running:
        running.hears("began")
        running.process.terminate()
        running.hears("own")
        assert running.ends() == (3, "")
    assert kind.timeline("k").actions[0].state == "completed"


STUCK = {
    "thread": """
blocking.worker(lambda job: (say("began"), time.sleep(600)), shutdown_timeout=0).run()
""",
    "task": """
async def deaf():
    say("began")
    while True:
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            pass
async def handle(job):
    await asyncio.gather(deaf())
asyncio.run(awaiting.worker(handle, shutdown_timeout=0).run())
""",
    "loop": """
async def handle(job):
    say("began")
    time.sleep(600)
asyncio.run(awaiting.worker(handle, shutdown_timeout=0).run())
""",
}


@pytest.mark.parametrize("flavor", ["sync"])
@pytest.mark.parametrize("stuck", STUCK)
def test_a_stuck_handler_does_not_keep_the_process(server: Server, kind: Kind[Any], stuck: str) -> None:
    kind.schedule("k", after="0s")
    with program(server, kind, STUCK[stuck]) as running:
        running.hears("began")
        running.process.terminate()
        assert running.ends() == (-signal.SIGTERM if stuck == "loop" else 0, "")
    assert kind.timeline("k").events[-1].reason == "shutdown"


@pytest.mark.parametrize("flavor", ["sync"])
def test_a_handlers_child_process_can_be_terminated(server: Server, kind: Kind[Any]) -> None:
    text = """
def handle(job):
    forking = multiprocessing.get_context("fork")
    began = forking.Event()
    child = forking.Process(target=lambda: (began.set(), time.sleep(10)))
    child.start()
    began.wait()
    child.terminate()
    child.join()
    say(str(child.exitcode))
    worker.stop()
worker = blocking.worker(handle)
worker.run()
"""
    kind.schedule("k", after="0s")
    with program(server, kind, text) as running:
        assert running.ends() == (0, str(-signal.SIGTERM))
