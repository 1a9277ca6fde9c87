//go:build unix

package main

import (
	"net/http"
	"testing"
)

func TestAKindsWindowHoldsInCommandsListsAndFiles(t *testing.T) {
	t.Parallel()
	config := writeFile(t, "unless.toml", `
[kinds.berlin]
window = "MON-FRI 08:00-20:00"
tz = "Europe/Berlin"
[kinds.local]
window = "MON-FRI 08:00-20:00"
`)
	s := serve(t, nil, "--config", config)
	// This is a Saturday.
	const at = " --at 2047-01-05T10:00Z"
	s.do("schedule local a --tz UTC"+at, 1, "tz is needed", "--window-tz")
	s.do("schedule local a --window-tz Asia/Tokyo"+at, 0, "due 2047-01-06T23:00:00Z", "next opening")
	s.do("schedule berlin b --window none"+at, 0, "due 2047-01-05T10:00:00Z")
	s.do("schedule berlin c --window 12:00-13:00 --tz +02:00"+at, 0, "due 2047-01-05T10:00:00Z")

	rows := writeFile(t, "rows.csv", "key,at\nk,2047-01-05T10:00:00Z\nk,2047-01-05T11:00:00Z\n")
	s.run("import", rows, "--kind", "berlin").expect(0, "2 scheduled")
	// A row that a command has scheduled already is found by the time that it asked for.
	s.do("schedule berlin m"+at, 0)
	s.run("import", writeFile(t, "more.csv", "key,at\nm,2047-01-05T10:00:00Z\n"), "--kind", "berlin").expect(0)

	other := serve(t, nil)
	other.pipe(s.do("export", 0).stdout.String(), "import", "-").expect(0, "6 scheduled")
	other.do("show berlin k", 0, "due 2047-01-07T07:00:00Z", "berlin:k:2047-01-05T11:00:00Z", "in Europe/Berlin")
	other.awaitIndex()
	_, listed := other.request(http.MethodGet, "/v1/actions?kind=local", "")
	contains(t, listed, `"business_key":"local:a:2047-01-05T10:00:00Z"`, `"tz":"Asia/Tokyo"`)
}
