package pipeline_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/broker/pipeline"
	"github.com/unless/unless/internal/test/testkit"
)

// BenchmarkCeiling is the most that a broker which syncs before it answers can store, for
// each way of sending 64 callers' writes, and for a bulk load. No caller does any work.
func BenchmarkCeiling(b *testing.B) {
	for _, way := range []struct {
		streams, flight int
		atomic          bool
	}{{4, 16, false}, {4, 16, true}, {2, 32, true}, {1, 64, true}, {4, 1000, true}} {
		b.Run(fmt.Sprintf("streams=%d/flight=%d/atomic=%t", way.streams, way.flight, way.atomic), func(b *testing.B) {
			js := testkit.Broker(b, embedded.Config{Sync: embedded.SyncAlways}).JetStream()
			for n := range way.streams {
				name := strconv.Itoa(n)
				testkit.Must(js.CreateStream(b.Context(), jetstream.StreamConfig{Name: name, Subjects: []string{name + ".>"}, AllowAtomicPublish: true}))(b)
			}
			b.ResetTimer()
			var streams sync.WaitGroup
			for n := range way.streams {
				streams.Go(func() {
					if err := sendFlights(b, js.Conn(), n, way.flight, way.atomic); err != nil {
						b.Error(err)
					}
				})
			}
			streams.Wait()
			b.StopTimer()
			b.ReportMetric(float64(b.N*way.streams*way.flight)/b.Elapsed().Seconds(), "writes/s")
		})
	}
}

func sendFlights(b *testing.B, conn *nats.Conn, stream, size int, atomic bool) error {
	sender, err := pipeline.New(conn)
	if err != nil {
		return err
	}
	defer sender.Close()
	record := make([]byte, 600)
	for n := 0; n < b.N && err == nil; n++ {
		flight := make([]*nats.Msg, size)
		for i := range flight {
			flight[i] = &nats.Msg{
				Subject: fmt.Sprintf("%d.%d.%d", stream, n, i), Data: record, Header: nats.Header{jetstream.ExpectedLastSubjSeqHeader: {"0"}},
			}
		}
		if atomic {
			err = sender.SendAtomic(b.Context(), flight).Err
		} else {
			_, err = sender.SendAll(b.Context(), flight)
		}
	}
	return err
}
