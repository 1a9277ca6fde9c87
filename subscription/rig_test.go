package subscription_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/subscriptions"
	"github.com/unless/unless/internal/subscriptions/cloudevent"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/subscription"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// process is a scheduler with the kind "mail".
type process struct {
	*scheduler.Scheduler
	t    *testing.T
	mail *scheduler.Kind[string]
}

func newBroker(t *testing.T) jetstream.JetStream {
	return testkit.Broker(t, embedded.Config{}).JetStream()
}

func open(t *testing.T, js jetstream.JetStream, shards int) process {
	return wrap(t, testkit.Scheduler(t, js, scheduler.Config{Shards: shards}))
}

func wrap(t *testing.T, s *scheduler.Scheduler) process {
	return process{s, t, testkit.Must(scheduler.Define[string](s, "mail"))(t)}
}

// add retries quickly, unless the config has its own backoff.
func (p process) add(config subscription.Config) {
	p.t.Helper()
	if config.MinBackoff == 0 {
		config.MaxBackoff = 10 * time.Millisecond
	}
	testkit.Check(p.t, subscription.Add(p.t.Context(), p.Scheduler, config))
}

// reload does what a server does on SIGHUP.
func (p process) reload(config subscription.Config) {
	p.t.Helper()
	spec := testkit.Must(cloudevent.NewSpec(nil, cloudevent.Config(config)))(p.t)
	adopt := testkit.Must(engine.Of(p.Scheduler).Subscriptions.Prepare(p.t.Context(), []subscriptions.Spec{spec}))(p.t)
	adopt()
}

func (p process) run() (stop func()) { return testkit.Run(p.t, p.Run) }

func (p process) schedule(key string, options ...scheduler.ScheduleOption) {
	p.t.Helper()

	testkit.Must(p.mail.Schedule(p.t.Context(), key, "private", scheduler.After(time.Hour), options...))(p.t)
}

func (p process) cancel(key string) {
	p.t.Helper()
	testkit.Must(p.mail.Cancel(p.t.Context(), key))(p.t)
}

func (p process) stats() []wire.SubscriptionStats {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), testkit.Patience)
	defer cancel()
	return testkit.Must(engine.Of(p.Scheduler).Subscriptions.Stats(ctx))(p.t)
}

func (p process) awaitSent() {
	p.t.Helper()
	testkit.Eventually(p.t, "all is sent", func() bool {
		return !slices.ContainsFunc(p.stats(), func(s wire.SubscriptionStats) bool { return s.Unread > 0 })
	})
}

// troubles returns what the stats say of the cause "subscription".
func (p process) troubles() string {
	p.stats()
	for _, trouble := range engine.Of(p.Scheduler).Namespace.Health.Troubles() {
		if trouble.Cause == "subscription" {
			return trouble.Err.Error()
		}
	}
	return ""
}

// request is one try, as the CloudEvents SDK reads it.
type request struct {
	event.Event
	data   wire.SubscriptionEvent
	header http.Header
	body   []byte
}

func (r request) String() string { return r.data.Key + " " + string(r.data.Event.Type) }

// receiver is a webhook that remembers what it has taken.
type receiver struct {
	url   string
	mu    sync.Mutex
	taken []request
}

// newReceiver answers with 200 if status is nil.
func newReceiver(t *testing.T, status func(request, http.Header) int) *receiver {
	r := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, incoming *http.Request) {
		body, err := io.ReadAll(incoming.Body)
		if err != nil {
			return
		}
		if got := incoming.Header.Get("Content-Type"); got != event.ApplicationCloudEventsJSON {
			t.Errorf("the content type is %q", got)
		}
		var parsed event.Event
		err = json.Unmarshal(body, &parsed)
		if err != nil || parsed.Validate() != nil {
			t.Errorf("%s is no valid CloudEvent: %v", body, err)
			return
		}
		got := request{Event: parsed, header: incoming.Header, body: body}
		if err := json.Unmarshal(parsed.Data(), &got.data); err != nil {
			t.Error(err)
		}
		if status != nil {
			if answer := status(got, w.Header()); answer != http.StatusOK {
				w.WriteHeader(answer)
				return
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.taken = append(r.taken, got)
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) all() []request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.taken)
}

func (r *receiver) await(t *testing.T, count int) []request {
	t.Helper()
	testkit.Eventually(t, "the events have come", func() bool { return len(r.all()) >= count })
	return r.all()
}

// expect compares all that was taken, in any order.
func (r *receiver) expect(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, taken := range r.all() {
		got = append(got, taken.String())
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("the receiver took %q, want %q", got, want)
	}
}
