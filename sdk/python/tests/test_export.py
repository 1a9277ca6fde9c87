import json
from typing import Any

from unless import Kind, Unless


def test_an_export_is_taken_back(client: Unless, kind: Kind[Any]) -> None:
    kind.schedule("old", {"n": 2**70}, after="1h")
    first, row, last = client.export(kind=kind.name)
    assert json.loads(last) == {"type": "end", "rows": 1}

    rows = [row, row.replace(b'"old"', b'"new"')]
    results = client.import_rows(rows, exported_at=json.loads(first)["exported_at"])
    assert [result.outcome for result in results] == ["duplicate", "scheduled"]
    assert sum(str(2**70).encode() in line for line in client.export(kind=kind.name)) == 2
