//go:build unix

package main

import (
	"net/http"
	"testing"
)

func TestStatsShowAPostedEventThatWasSetAside(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "unless.toml", `
[kinds.close]
pull = true

[[kinds.close.on]]
event = "order.paid"
do = "cancel"
key = "{data.order}"
`)
	s := serve(t, nil, "--config", file, "--sync", "interval")
	const event = `{"specversion": "1.0", "id": "e\u001b[2J", "source": "/shop", "type": "order.paid", "data": {}}`
	if status, answer := s.request(http.MethodPost, "/v1/ingest", event); status != http.StatusOK {
		t.Fatalf("got %d: %s", status, answer)
	}
	shown := s.do("stats", 0, "SET ASIDE", `order.paid with the id $'e\x1b[2J' from http, for close`, "data.order")
	lacks(t, shown.output(), "\x1b")
	lacks(t, s.do("stats other", 0).output(), "SET ASIDE")
}
