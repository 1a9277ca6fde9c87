//go:build unix

package main

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/cmd/unless/internal/phrase"
)

func TestEraseByTagTakesWhatItsDryRunLists(t *testing.T) {
	t.Parallel()
	s := clinics(t)
	s.do("cancel bill b", 0)
	s.do("schedule remind a --after 3h --mode add --id over", 0)
	s.do("cancel remind a --id over", 0)
	s.do("erase --tag patient:7 --dry-run", 0,
		"matched: bill b is cancelled", "matched: remind a is cancelled", "matched: the series of report d",
		"spared: remind a is waiting", "4 actions matched, 1 spared, 1 series would end, the history of 3 keys would go")
	s.do("erase --tag patient:7 --kind remind --dry-run --json", 0,
		`"outcomes":{"matched":2,"spared":1}`, `"keys_erased":[{"kind":"remind","key":"a"}]`)
	s.do("erase --tag patient:7 --dry-run --issued-at "+phrase.ExactInstant(time.Now().Add(-time.Hour)), 0, "No action matched")
	s.wantKeys("", "a b c d")

	s.do("erase --tenant north --kind report", 0, "1 erased")
	s.wantKeys("", "a b c")
	s.do("erase --tag patient:7", 0, "done: operation", "2 erased, 1 spared")
	s.wantKeys("", "a c")
	s.wantKeys("--tag patient:7", "")
}

// A real page holds a thousand keys, so a stand-in for the HTTP server answers here.
func TestADryRunListsAKeyOnceThatComesOnTwoPages(t *testing.T) {
	t.Parallel()
	server := handle(t, func(w http.ResponseWriter, r *http.Request) {
		const page = `{"keys":[{"kind":"a","key":"k","erased":[{"id":"1"}]},{"kind":"a","key":%q}],"next_cursor":%q}`
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Has("cursor") {
			fmt.Fprintf(w, page, "last", "")
		} else {
			fmt.Fprintf(w, page, "first", "more")
		}
	})
	launch(t, nil, "", "erase", "--tag", "x", "--dry-run", "--server", server.URL).
		expect(0, "the history of a last", "1 action matched, the history of 3 keys would go")
}

func TestAStampedEraseKeepsWhatWasIssuedLater(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	ago := func(d time.Duration) string { return " --issued-at " + phrase.ExactInstant(time.Now().Add(-d)) }
	s.do("schedule a k --after 1h --payload 111222333"+ago(time.Minute), 0)
	s.do("schedule a k --after 2h --id late --payload 444555666 --mode add", 0)
	told := s.do("erase a k"+ago(time.Second*30), 0, "erased: a k", "spared: a k is waiting", "id late")
	lacks(t, s.do("show a k", 0, "444555666").output(), "111222333")
	s.follow(told, "erase", 0, "erased: a k")
	s.wantKeys("", "")
}
