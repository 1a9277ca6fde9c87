package server

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/deliver"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
)

var (
	drainSize   = flag.Int("drain", 5000, "the actions that BenchmarkPullWorkers drains each way, in each of its two rounds")
	idleSamples = flag.Int("idle", 100, "the actions that BenchmarkPullWorkers gives to an idle worker, and to an idle webhook")
)

// benchSlots is the default concurrency of a webhook.
const benchSlots = 32

// BenchmarkPullWorkers gives the same work to a worker that pulls and to a webhook, each with as many slots, over loopback.
// A drain lasts from the first job's arrival to the last one's. A delay counts from the fire time.
func BenchmarkPullWorkers(b *testing.B) {
	var drain [2]time.Duration
	var delays [2][]time.Duration
	for range b.N {
		for _, way := range []int{0, 1, 1, 0} {
			took, idle := measureWay(b, way == 1)
			drain[way], delays[way] = drain[way]+took, append(delays[way], idle...)
		}
	}
	for way, name := range []string{"webhook", "pull"} {
		slices.Sort(delays[way])
		b.ReportMetric(float64(2*b.N**drainSize)/drain[way].Seconds(), name+"-jobs/s")
		b.ReportMetric(delays[way][len(delays[way])/2].Seconds()*1000, name+"-idle-p50-ms")
	}
	b.ReportMetric(drain[0].Seconds()/drain[1].Seconds(), "pull/webhook")
	b.ReportMetric(0, "ns/op")
}

func measureWay(b *testing.B, pulled bool) (drain time.Duration, delays []time.Duration) {
	quiet := slog.New(slog.DiscardHandler)
	broker := testkit.Broker(b, embedded.Config{Sync: embedded.SyncInterval, Logger: quiet})
	s := testkit.Scheduler(b, broker.JetStream(), scheduler.Config{Logger: quiet})
	api := testkit.Must(New(s, Config{Logger: quiet}))(b)
	defer api.Close()
	kind := testkit.Must(api.kind("job"))(b)
	schedule := func(key string, at time.Time) error {
		_, err := kind.Schedule(b.Context(), key, json.RawMessage(`{"seats":2}`), scheduler.At(at))
		return err
	}
	var scheduling errgroup.Group
	scheduling.SetLimit(64)
	for i := range *drainSize {
		scheduling.Go(func() error { return schedule(strconv.Itoa(i), time.Now()) })
	}
	testkit.Check(b, scheduling.Wait())

	arrived := make(chan time.Time, 2**drainSize+*idleSamples)
	var handler http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { arrived <- time.Now() })
	if pulled {
		handler = api
	}
	listener := httptest.NewServer(handler)
	defer listener.Close()
	if pulled {
		testkit.Check(b, kind.AllowPull())
	} else {
		testkit.Check(b, kind.Handle(testkit.Must(deliver.Webhook(deliver.WebhookConfig{URL: listener.URL}))(b), scheduler.Concurrency(benchSlots)))
	}
	defer testkit.Run(b, s.Run)()
	defer testkit.Run(b, api.Run)()
	if pulled {
		defer testkit.Run(b, func(ctx context.Context) error { return work(ctx, listener, arrived) })()
	}

	first := testkit.Receive(b, arrived)
	for range *drainSize - 1 {
		testkit.Receive(b, arrived)
	}
	drain = time.Since(first)
	for i := range max(*idleSamples/2, 1) {
		due := time.Now().Add(30 * time.Millisecond)
		testkit.Check(b, schedule(fmt.Sprint("idle", i), due))
		delays = append(delays, testkit.Receive(b, arrived).Sub(due))
	}
	return drain, delays
}

// work is a worker that claims for all its free slots at once, and finishes each job as it comes.
func work(ctx context.Context, server *httptest.Server, arrived chan<- time.Time) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * benchSlots}}
	defer client.CloseIdleConnections()
	group, running := errgroup.WithContext(ctx)
	call := func(path string, request, answer any) error {
		body, _ := json.Marshal(request)
		r, _ := http.NewRequestWithContext(running, http.MethodPost, server.URL+path, bytes.NewReader(body))
		response, err := client.Do(r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(response.Body); err != nil || response.StatusCode == http.StatusServiceUnavailable && path == "/v1/claim" {
			return err
		} else if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", path, body)
		}
		return json.Unmarshal(body, answer)
	}
	slots := make(chan struct{}, benchSlots)
	group.Go(func() error {
		for {
			slots <- struct{}{}
			<-slots
			var claimed wire.ClaimResult
			if err := call("/v1/claim", wire.ClaimRequest{Kind: "job", Max: new(benchSlots - len(slots)), Wait: wire.Duration(time.Minute)}, &claimed); err != nil {
				return err
			}
			for _, j := range claimed.Jobs {
				slots <- struct{}{}
				group.Go(func() error {
					defer func() { <-slots }()
					arrived <- time.Now()
					return call("/v1/finish", wire.FinishRequest{Token: j.Token, Result: "success"}, new(wire.FinishResult))
				})
			}
		}
	})
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
