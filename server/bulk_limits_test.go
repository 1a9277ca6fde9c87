package server

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// holdingRig calls hold in the middle of each run whose request has the header Hold. It has 1,000 actions to cancel,
// so that their lines overflow the answer's buffer.
func holdingRig(t *testing.T, hold func()) *rig {
	t.Helper()
	r := newRig(t, Config{}, func(s *Server) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if request.Header.Get("Hold") != "" {
				w = heldWriter{w, sync.OnceFunc(hold)}
			}
			s.ServeHTTP(w, request)
		})
	})
	items := make([]string, 1000)
	for i := range items {
		items[i] = fmt.Sprintf(`{"kind":"a","key":"k%d","after":"1h"}`, i)
	}
	post[wire.BatchResult](r, "/v1/schedule/batch", `{"items":[`+strings.Join(items, ",")+`]}`)
	return r
}

func (r *rig) openHeldCancel(fields string) *http.Response {
	r.t.Helper()
	body := strings.NewReader(`{"each":true,"command":"cancel",` + fields + `}`)
	return r.open(http.MethodPost, "/v1/bulk", body, "Hold", "yes")
}

func (r *rig) readToEnd(response *http.Response) wire.BulkReport {
	r.t.Helper()
	defer response.Body.Close()
	return r.lastReport(answer{status: response.StatusCode, body: testkit.Must(io.ReadAll(response.Body))(r.t)})
}

func TestBulkRunsAreLimited(t *testing.T) {
	t.Parallel()
	released := make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	r := holdingRig(t, func() { <-released })
	const dryRun = `"dry_run":true,"filter":{"key_prefix":"k99"}`
	var held []*http.Response
	for range 16 {
		held = append(held, r.openHeldCancel(dryRun)) //nolint:bodyclose // readToEnd closes it.
	}
	const cancel = `"command":"cancel","filter":{"key_prefix":"k99"}`
	r.refused(r.do(http.MethodPost, "/v1/bulk", "{"+cancel+"}"), http.StatusServiceUnavailable, "", "16 bulk commands")
	release()
	for _, response := range held {
		equal(t, "a run within the limit", countsOf(r.readToEnd(response)), "11 cancelled")
	}
	r.bulkCommand(cancel, "11 cancelled")
}

func TestBulkSaysThatAShutdownCutItShort(t *testing.T) {
	t.Parallel()
	reached, released := make(chan struct{}), make(chan struct{})
	r := holdingRig(t, func() {
		close(reached)
		<-released
	})
	response := r.openHeldCancel(`"filter":{"kind":"a"}`) //nolint:bodyclose // readToEnd closes it.
	<-reached
	r.stop()
	close(released)
	end := r.readToEnd(response)
	equal(t, "the last line", end.Unfinished, "It ended early, as the server is stopping. Give the command again for the rest.")
	if end.Cancelled == 0 || end.Cancelled >= end.Total {
		t.Errorf("it cancelled %d of %d", end.Cancelled, end.Total)
	}
}
