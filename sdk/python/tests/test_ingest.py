from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from harness import Server, connect

RULES = """
[kinds.close]
pull = true

[[kinds.close.on]]
event = "order.placed"
do = "schedule"
key = "{data.order_id}"
after = "1h"
"""


def test_events_are_posted(binary: str, flavor: str, tmp_path: Path) -> None:
    (tmp_path / "unless.toml").write_text(RULES)
    server = Server(binary, tmp_path / "data", "--config", str(tmp_path / "unless.toml"))
    placed = {"specversion": "1.0", "id": "1", "source": "/shop", "type": "order.placed", "time": datetime.now(UTC)}
    order = {**placed, "data": {"order_id": 2**70}}
    try:
        with closing(connect(flavor, server.url)) as client:
            first, again, empty, other = client.ingest([order, order, placed, {**placed, "type": "other"}]).events
            assert client.ingest(order).events == [again]
    finally:
        server.kill()
    assert (first.results[0].key, first.results[0].outcome) == (str(2**70), "scheduled")
    assert again.results[0].outcome == "duplicate"
    assert empty.results[0].set_aside
    assert not other.matched
