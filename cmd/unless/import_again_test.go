//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/unless/unless/action"
	"github.com/unless/unless/cmd/unless/internal/phrase"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// load imports rows of the kind a, whose times are in UTC.
func (s *instance) load(rows, flags string, code int, texts ...string) *process {
	s.t.Helper()
	return s.pipe(rows, strings.Fields("import - --kind a --tz UTC "+flags)...).expect(code, texts...)
}

// wantWaiting checks the month, day and payload of each waiting action of a key of the kind a.
func (s *instance) wantWaiting(key, want string) {
	s.t.Helper()
	var got []string
	for _, a := range s.timeline("a", key).Actions {
		if a.State == action.StateWaiting {
			got = append(got, a.DueAt.Format("01-02")+string(a.Payload))
		}
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		s.t.Fatalf("%s has %q waiting, want %q", key, got, want)
	}
}

func TestImportingAgainUpdatesWhatHasChanged(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	const header = "key,at,payload,tags,tenant\n"
	s.load(header+"k,2099-03-01,120\nk,2099-04-01,95\nj,2099-03-01,1\nnone,2099-03-01", "", 0, "4 scheduled")
	s.do("reschedule a j --at 2099-05-01T00:00Z", 0)

	const corrected = header + "k,2099-03-01,12\nk,2099-04-01,95\nj,2099-03-01,2,vip,north\nnone,2099-03-01"
	s.load(corrected, "--dry-run", 0, "2 rows would be updated")
	s.wantWaiting("k", "03-01120 04-0195")
	s.load(corrected, "", 0, "2 duplicate, 2 updated")
	s.wantWaiting("k", "03-0112 04-0195")
	s.wantWaiting("j", "05-012")
	s.wantKeys("--tag vip --tenant north --state waiting", "j")
	s.load(corrected, "", 0, "4 duplicate")

	s.load(header+"k,2099-03-01\nk,2099-04-01,95", "", 0, "1 duplicate, 1 updated")
	s.load(header+"k,2099-03-01\nk,2099-04-01,95", "", 0, "2 duplicate")
	s.load(header+"new,2099-03-01\nj,2099-03-01,2,,south", "", 1, "line 3: key \"j\" belongs to another tenant")
	s.wantWaiting("new", "")
}

func TestImportAsksAboutARowThatHasMoved(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	const first = "key,at\nk,2099-03-01\nk,2099-09-01\ngone,2099-03-01\n"
	const moved = "key,at\nk,2099-03-02\nk,2099-09-01\ngone,2099-03-01\nnew,2099-03-01\n"
	s.load(first, "", 0, "3 scheduled")
	s.do("cancel a gone", 0)

	for _, flags := range []string{"", "--dry-run"} {
		s.load(moved, flags, 1, "line 2: a k has an action waiting for 2099-03-01", "--mode add", "--mode replace", "--issued-at", "1 key")
	}
	s.load(moved, "--json", 1, `"undecided":[{"kind":"a","key":"k","line":2,`)
	s.wantWaiting("new", "")

	s.load(moved, "--mode replace --dry-run", 0, "1 waiting action that the file lacks")
	s.load(moved, "--mode replace", 0, "1 cancelled, 1 duplicate, 2 scheduled", "Not in the file: 1 cancelled")
	s.wantWaiting("k", "03-02 09-01")
	s.wantWaiting("gone", "")
	s.load(moved, "", 0, "1 cancelled, 3 duplicate")

	s.load(first, "--mode replace", 0, "1 scheduled")
	s.wantWaiting("k", "03-01 09-01")
	s.load(first, "", 0, "1 cancelled, 2 duplicate")
	s.load("key,at\nk,2099-10-01", "--mode add", 0, "1 scheduled")
	s.wantWaiting("k", "03-01 09-01 10-01")

	// A row that will not run replaces nothing.
	s.load("key,at\nk,2025-01-01", "--mode replace", 3, "nothing was replaced on 1 key")
	s.wantWaiting("k", "03-01 09-01 10-01")
}

func TestImportReplacesAllTheRowsOfAFullKey(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	for _, year := range []int{2098, 2099} {
		rows := "key,at\n"
		for minute := range 40 {
			rows += fmt.Sprintf("k,%d-03-01 09:%02d\n", year, minute)
		}
		s.load(rows, "--mode replace", 0, "40 scheduled")
	}
	s.wantWaiting("k", strings.TrimSpace(strings.Repeat("03-01 ", 40)))
}

func TestAnOlderExportUndoesNothing(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	export := "key,at\n"
	keys := []string{"cancelled", "by-id", "by-tag", "extended", "moved"}
	for _, key := range append(keys, "untouched") {
		s.do("schedule a "+key+" --at 2099-03-01T00:00Z --id first --tag "+key, 0)
		export += key + ",2099-03-01\n"
	}
	exported := phrase.ExactInstant(time.Now())
	s.do("cancel a cancelled", 0)
	s.do("cancel a by-id --id first", 0)
	s.do("cancel --tag by-tag", 0)
	s.do("schedule a extended --at 2099-04-01T00:00Z", 0)
	s.do("reschedule a moved --at 2099-04-01T00:00Z", 0)

	stopped := s.load(export, "", 1, "differ on 5 keys")
	contains(t, stopped.output(), keys...)
	lacks(t, stopped.output(), "untouched")
	for _, flags := range []string{"", " --mode replace"} {
		s.load(export, "--issued-at "+exported+flags, 0, "4 cancelled")
		for key, want := range map[string]string{
			"cancelled": "", "by-id": "", "by-tag": "", "extended": "04-01", "moved": "04-01", "untouched": "03-01",
		} {
			s.wantWaiting(key, want)
		}
	}

	// A newer file overrules the cancels, but it does not say what is to become of the other actions.
	now := "--issued-at " + phrase.ExactInstant(time.Now())
	lacks(t, s.load(export, now, 1, "differ on 2 keys").output(), "a cancelled", "--issued-at")
	s.load(export, now+" --mode replace", 0)
	for _, key := range keys {
		s.wantWaiting(key, "03-01")
	}
	s.load(export, "--issued-at 2099-01-01", 2, "in the future")
}

func TestACancelDuringAnImportCoversItsRow(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	proxy := httputil.NewSingleHostReverseProxy(testkit.Must(url.Parse(s.url))(t))
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	arrived, released := make(chan struct{}), make(chan struct{})
	slow := handle(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/schedule/batch" {
			close(arrived)
			<-released
		}
		proxy.ServeHTTP(w, r)
	})
	importing := s.pipe("key,at\nk,2099-03-01T00:00Z", "import", "-", "--kind", "a", "--server", slow.URL)
	testkit.Receive(t, arrived)
	s.post("cancel", `{"kind":"a","key":"k"}`, action.Registered)
	close(released)
	importing.expect(0, "1 cancelled")
}

func TestImportChecksEveryKeyOfALongFile(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	rows := "kind,key,after\n"
	for i := range 2*wire.MaxLookupKeys + 1 {
		rows += fmt.Sprintf("a,%d,1h\nb,%[1]d,1h\n", i)
	}
	s.load(rows, "", 0, "402 scheduled")
	s.load(strings.ReplaceAll(rows, "1h", "2h"), "", 1, "and 382 more", "402 keys")
}

func TestImportSaysWhenItCannotCheck(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "unless.toml", "[tokens.shop]\nsecret_env = 'SHOP'\nroles = ['schedule']\n")
	s := serve(t, []string{"SHOP=shop-secret"}, "--config", file, "--sync", "interval")
	s.env = append(s.env, "UNLESS_TOKEN=shop-secret")
	const rows = "key,after\nk,1h"
	s.load(rows, "", 1, "needs the role read", "--mode add")
	s.load(rows, "--mode add", 0, "not checked", "1 scheduled")
	s.load(rows, "--dry-run --server "+refusingAddress(t), 0, "not checked", "1 row checked")
}

func TestImportOfAWorkbookWithNamedColumns(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	book := excelize.NewFile()
	defer book.Close()
	day := time.Date(2099, time.April, 3, 0, 0, 0, 0, time.UTC)
	testkit.Check(t, book.SetSheetRow("Sheet1", "A1", &[]any{"Key", "At", "Time", "Timezone", "Tenant", "Tags", "Name"}))
	testkit.Check(t, book.SetSheetRow("Sheet1", "A2", &[]any{1042, day, "9:30", "Asia/Tokyo", "north", "vip", "Ada"}))
	s.load(testkit.Must(book.WriteToBuffer())(t).String(), "", 0, "1 scheduled")
	s.do("show a 1042 --json", 0, "2099-04-03T00:30:00Z", `"tenant":"north"`, `"tags":["vip"]`, `"payload":{"name":"Ada"}`)
}
