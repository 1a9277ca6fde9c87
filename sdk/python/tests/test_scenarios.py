"""Runs the scenarios that Go and TypeScript run too. internal/test/scenarios/doc.go explains their form."""

import inspect
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from typing import Any

import msgspec
import pytest
from harness import ROOT, connect

import unless
from unless import APIError, AsyncKind, AsyncUnless, Job, Kind, Permanent, Snooze, Time, Unless
from unless.testing import TestServer

DATA = ROOT / "internal/test/scenarios/testdata"
SCENARIOS = json.loads((DATA / "scenarios.json").read_bytes())
NAMES = json.loads((DATA / "names.json").read_bytes())


@pytest.fixture(scope="module")
def fake_server(binary: str) -> Iterator[TestServer]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNLESS_BIN", binary)
        with TestServer(pull=["jobs"]) as server:
            yield server


def options_of(step: dict[str, Any]) -> dict[str, Any]:
    times = ("at", "until", "issued_at")
    options = {name: datetime.fromisoformat(v) if name in times else v for name, v in step.get("options", {}).items()}
    if "sequence" in options:
        options["sequence"] = [options_of({"options": fields}) for fields in step["options"]["sequence"]]
    if "for" in options:
        options["duration"] = options.pop("for")
    return options


def show(value: Any) -> Any:
    """Turn an answer into JSON's types. A payload that is not there has no bytes."""
    match value:
        case APIError():
            return {"refused": value.field}
        case msgspec.Raw():
            return json.loads(bytes(value) or b"null")
        case msgspec.Struct():
            return {name: show(field) for name, field in msgspec.structs.asdict(value).items()}
        case list() | Iterator():
            return [show(item) for item in value]
        case Time():
            return value.rfc3339()
    return value


def matches(got: Any, want: Any) -> bool:
    if isinstance(want, dict):
        return isinstance(got, dict) and all(
            got.get(name) == value if name in ("payload", "output") else matches(got.get(name), value)
            for name, value in want.items()
        )
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(matches, got, want))
    return bool(got == want)


class Run:
    def __init__(self, server: TestServer, client: Unless) -> None:
        self._server = server
        self._client = client
        self._kind = client.kind("jobs")
        self._ran: list[object] = []

    def handle(self, job: Job[Any]) -> None:
        self._ran.append(show(job.action) | {"payload": job.payload})
        payload = job.payload if isinstance(job.payload, dict) else {}
        if payload.get("end") == "permanent":
            raise Permanent("declined")
        if payload.get("end") == "snooze":
            raise Snooze("1h")
        if "output" in payload:
            job.set_output(payload["output"])

    def give(self, step: dict[str, Any]) -> Any:
        options = options_of(step)
        if step["do"] == "advance":
            self._server.advance(**options, allow_failures=True)
            ran, self._ran = self._ran, []
            return ran
        if "items" in step:
            items: Any = [{"key": i["key"], "payload": i["payload"], **options_of(i)} for i in step["items"]]
            return self._kind.schedule_many(items)
        if "append" in step:
            return self._append(step["key"], step["append"], step.get("callers", 1), options)
        method = getattr(self._kind if step["do"] in NAMES["kind"] else self._client, step["do"])
        return method(*(step[name] for name in ("key", "payload") if name in step), **options)

    def _append(self, key: str, item: object, callers: int, options: dict[str, Any]) -> object:
        def append(_: int) -> object:
            return self._kind.update(key, lambda payload: payload["items"].append(item), **options)

        with ThreadPoolExecutor(callers) as pool:
            return list(pool.map(append, range(callers))).pop()


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name: str, flavor: str, fake_server: TestServer) -> None:
    fake_server.reset()
    with closing(connect(flavor, fake_server.url, token="")) as client:
        run = Run(fake_server, client)
        fake_server.work(fake_server.client.kind("jobs").worker(run.handle))
        versions: dict[str, int] = {}
        for written in SCENARIOS[name]:
            text = json.dumps(written)
            for noted, version in versions.items():
                text = text.replace(f'"{noted}"', str(version))
            step = json.loads(text)
            if "refused" in step:
                with pytest.raises(APIError) as refusal:
                    run.give(step)
                assert refusal.value.field == step["refused"], text
                continue
            got = show(run.give(step))
            assert "want" not in step or matches(got, step["want"]), f"{text}\ngot {got}"
            if "note" in step:
                versions[step["note"]] = got["action"]["version"]


def test_the_names_are_the_shared_ones() -> None:
    def names(value: object) -> set[str]:
        return {name for name in dir(value) if not name.startswith("_")}

    # The other clients need no closing, and decode their payloads at once.
    assert names(Kind) - {"decode"} == set(NAMES["kind"])
    assert names(Unless) - {"close"} == set(NAMES["client"])
    classes = inspect.getmembers(unless, inspect.isclass)
    assert {name for name, value in classes if issubclass(value, Exception)} == set(NAMES["errors"])


@pytest.mark.parametrize(("client", "kind"), [(Unless, Kind), (AsyncUnless, AsyncKind)])
def test_the_defaults_are_the_shared_ones(client: Any, kind: Any) -> None:
    parameters = {**inspect.signature(client).parameters, **inspect.signature(kind.worker).parameters}
    shared = NAMES["seconds"] | NAMES["counts"]
    assert {name: parameters[name].default for name in shared} == shared
