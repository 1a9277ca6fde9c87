package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

type listener struct {
	t      *testing.T
	lines  *bufio.Scanner
	body   io.Closer
	lastID string
}

// listen returns once the stream has given its first id.
func (r *rig) listen(query string, headers ...string) *listener {
	r.t.Helper()
	response := r.open(http.MethodGet, "/v1/events?"+query, nil, headers...)
	r.t.Cleanup(func() { _ = response.Body.Close() })
	equal(r.t, "the type", response.Header.Get("Content-Type"), "text/event-stream")
	l := &listener{t: r.t, lines: bufio.NewScanner(response.Body), body: response.Body}
	if !l.lines.Scan() {
		r.t.Fatalf("the stream ended at once: %v", l.lines.Err())
	}
	l.lastID = strings.TrimPrefix(l.lines.Text(), "id: ")
	return l
}

// next describes the next event, or returns "end".
func (l *listener) next() string {
	l.t.Helper()
	for l.lines.Scan() {
		switch field, value, _ := strings.Cut(l.lines.Text(), ": "); field {
		case "id":
			l.lastID = value
		case "data":
			checkAgainstSchema(l.t, testkit.Must(document())(l.t).Components.Schemas["StreamEvent"].Value, []byte(value))
			var event wire.StreamEvent
			testkit.Check(l.t, json.Unmarshal([]byte(value), &event))
			return fmt.Sprintf("%s %s %s %s", event.Key, event.Type, event.ActionID, event.State)
		}
	}
	testkit.Check(l.t, l.lines.Err())
	return "end"
}

func TestStreamBeginsNowAndKeepsToItsFilter(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handle("pay")
	r.schedule("pay", "old", time.Hour, "")
	ofKind, ofKey := r.listen("kind=pay"), r.listen("key=b")
	other := r.schedule("mail", "b", time.Hour, "")
	const key = "a\n\ndata: forged\r"
	made := r.schedule("pay", key, time.Minute, "")
	r.Advance(time.Minute)
	for _, want := range []string{"TaskScheduled %s waiting", "TaskStarted %s started", "TaskCompleted %s completed"} {
		equal(t, "of the kind", ofKind.next(), key+" "+fmt.Sprintf(want, made.ID))
	}
	equal(t, "of the key", ofKey.next(), "b TaskScheduled "+other.ID+" waiting")

	r.stop()
	equal(t, "after Run", ofKind.next()+ofKey.next(), "endend")
	r.refused(r.do(http.MethodGet, "/v1/events", ""), http.StatusServiceUnavailable, "", "stopping")
}

func TestResumingAfterEachEventRepeatsAndLosesNone(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	l := r.listen("")
	want := make(map[string][]string)
	for _, key := range []string{"a", "b", "c", "d"} {
		// The second schedule is one record with two events.
		r.schedule("pay", key, time.Hour, "")
		r.schedule("pay", key, 2*time.Hour, "")
		for _, event := range r.timeline("pay", key).Events {
			want[key] = append(want[key], fmt.Sprint(event.Type, " ", event.ActionID))
		}
	}
	got := make(map[string][]string)
	for i := range 12 {
		testkit.Check(t, l.body.Close())
		if i%2 == 0 {
			l = r.listen("cursor=" + l.lastID)
		} else {
			l = r.listen("cursor=start", "Last-Event-ID", l.lastID)
		}
		words := strings.Fields(l.next())
		got[words[0]] = append(got[words[0]], words[1]+" "+words[2])
	}
	for key := range want {
		if !slices.Equal(got[key], want[key]) {
			t.Errorf("key %s: got %v, want %v", key, got[key], want[key])
		}
	}
	equal(t, "from the start", r.listen("cursor=start&key=c").next(), "c "+want["c"][0]+" waiting")
}

func TestStreamsAreBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	testkit.Check(t, r.server.streams.Acquire(t.Context(), maxStreams-1))
	last := r.listen("")
	r.refused(r.do(http.MethodGet, "/v1/events", ""), http.StatusServiceUnavailable, "", "limit")
	testkit.Check(t, last.body.Close())
	testkit.Eventually(t, "the closed stream frees its place", func() bool { return r.server.streams.TryAcquire(1) })
}
