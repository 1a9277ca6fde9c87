package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
)

func TestAServerStartsOnALogWithRecordsThatItCannotRead(t *testing.T) {
	t.Parallel()
	s := testkit.Scheduler(t, testkit.Broker(t, embedded.Config{}).JetStream(), scheduler.Config{Shards: 1})
	kind := testkit.Must(scheduler.Define[int](s, "pay"))(t)
	for _, key := range []string{"damaged", "damaged too"} {
		testkit.Must(kind.Schedule(t.Context(), key, 0, scheduler.After(day), scheduler.ID("a")))(t)
	}
	testkit.Damage(t, s, "pay", "damaged too")
	testkit.Damage(t, s, "pay", "damaged")
	r := serve(t, s, Config{}, atRoot)
	other := r.schedule("pay", "other", day, "1")

	for path, want := range map[string]string{"/v1/actions": `"other"`, "/v1/stats": `"waiting":3`} {
		if got := r.do(http.MethodGet, path, ""); got.status != http.StatusOK || !strings.Contains(string(got.body), want) {
			t.Errorf("%s answered %d: %s", path, got.status, got.body)
		}
	}
	testkit.AwaitTrouble(t, s, "damaged (shard 0, sequence 4)")

	l := r.listen("cursor=start&key=other")
	equal(t, "the event", l.next(), "other TaskScheduled "+other.ID+" waiting")
	later := r.schedule("pay", "later", day, "1")
	equal(t, "the event after its id", r.listen("", "Last-Event-ID", l.lastID).next(), "later TaskScheduled "+later.ID+" waiting")
}
