package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

const (
	smallestStep = 100_000
	// memoryStep is the size at which the broker's memory is compared with Redis's.
	memoryStep = 1_000_000
	// quietSpell lets the broker drop the indexes of idle blocks, which takes 2 minutes, and
	// lets its garbage collector, which runs every 2 minutes when idle, give that memory back.
	quietSpell  = 300 * time.Second
	probes      = 3
	coldCancels = 20
	megabyte    = 1e6
)

// step is what was measured with some number of actions pending.
type step struct {
	probeReport
	pending                                    int
	loadedBytesEach, brokerBytesEach, diskEach float64
	restartSecs, coldCancelMilli               float64
}

// spreadOverTwoYears scatters fire times evenly, in no order, from a day ahead.
func spreadOverTwoYears() func(int) time.Time {
	const twoYears, largePrime = 2 * 365 * 24 * 60 * 60, 2_654_435_761
	start := time.Now().Add(24 * time.Hour)
	return func(n int) time.Time { return start.Add(time.Duration(n*largePrime%twoYears) * time.Second) }
}

func runScale(ctx context.Context, l *lab, most int) error {
	if most < memoryStep {
		return fmt.Errorf("-scale must be at least %d", memoryStep)
	}
	redisEach, err := redisBytesEach(ctx, l, memoryStep)
	if err != nil {
		return err
	}
	broker, err := l.startNATS(ctx, syncInterval)
	if err != nil {
		return err
	}
	empty, err := broker.residentBytes()
	if err != nil {
		return err
	}
	steps := []step{{}}
	if steps[0].probeReport, err = medianProbe(ctx, broker); err != nil {
		return err
	}
	for pending := smallestStep; pending <= most; pending *= 10 {
		s := step{pending: pending}
		fmt.Fprintf(os.Stderr, "loading up to %d\n", pending)
		if err := fill(ctx, broker, steps[len(steps)-1].pending, pending); err != nil {
			return err
		}
		if broker, err = s.measure(ctx, l, broker, empty); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "%+v\n", s)
		steps = append(steps, s)
	}
	printScale(steps, redisEach)
	return nil
}

func redisBytesEach(ctx context.Context, l *lab, count int) (float64, error) {
	defer l.clear()
	peer, err := startAsynq(ctx, l)
	if err != nil {
		return 0, err
	}
	empty, emptyErr := peer.server.residentBytes()
	loadErr := peer.load(ctx, 0, count, spreadOverTwoYears())
	full, err := peer.server.residentBytes()
	return (full - empty) / float64(count), errors.Join(emptyErr, loadErr, err)
}

// fill schedules with a timekeeper running, and stops it once it has caught up.
func fill(ctx context.Context, broker *process, first, end int) error {
	l := &lab{}
	defer l.clear()
	u, err := dialUnless(ctx, l, broker.addr)
	if err != nil {
		return err
	}
	// Enough markers, due at once, to land at the end of every shard.
	const markers = 100
	now := time.Now()
	marked := newTally(int(now.UnixMicro()), markers, func(int) time.Time { return now })
	if err := errors.Join(u.work(ctx, marked.ran), u.load(ctx, first, end, spreadOverTwoYears())); err != nil {
		return err
	}
	return errors.Join(u.load(ctx, marked.first, marked.first+markers, marked.due), marked.await(ctx, markers))
}

// measure ends by killing the broker, and returns the one that it starts in its place.
func (s *step) measure(ctx context.Context, l *lab, broker *process, emptyBytes float64) (*process, error) {
	loaded := time.Now()
	busy, err := broker.residentBytes()
	if err != nil {
		return nil, err
	}
	s.loadedBytesEach = (busy - emptyBytes) / float64(s.pending)
	if s.probeReport, err = medianProbe(ctx, broker); err != nil {
		return nil, err
	}
	if s.pending >= memoryStep {
		if err := sleepUntil(ctx, loaded.Add(quietSpell)); err != nil {
			return nil, err
		}
	}
	resident, residentErr := broker.residentBytes()
	disk, diskErr := diskBytes(broker.dir)
	s.diskEach = disk / float64(s.pending)
	if s.pending >= memoryStep {
		s.brokerBytesEach = (resident - emptyBytes) / float64(s.pending)
	}
	if err := errors.Join(residentErr, diskErr, s.cancelIdleKeys(ctx, broker)); err != nil {
		return nil, err
	}

	broker.stop(syscall.SIGKILL)
	killed := time.Now()
	if broker, err = l.startNATSOn(ctx, broker.dir, syncInterval); err != nil {
		return nil, err
	}
	js, err := connect(l, broker.addr)
	if err != nil {
		return nil, err
	}
	defer js.Conn().Close()
	_, err = openUnless(ctx, l, js, settings{})
	s.restartSecs = time.Since(killed).Seconds()
	return broker, err
}

func (s *step) cancelIdleKeys(ctx context.Context, broker *process) error {
	if s.pending < memoryStep {
		return nil
	}
	l := &lab{}
	defer l.clear()
	u, err := dialUnless(ctx, l, broker.addr)
	if err != nil {
		return err
	}
	began := time.Now()
	for i := range coldCancels {
		// Far apart, and not those of an earlier step, so that each is in a block of its own.
		n := s.pending/10 + i*(s.pending*9/10/coldCancels)
		if cancelled, err := u.cancel(ctx, n); !cancelled {
			return errors.Join(fmt.Errorf("action %d was not cancelled", n), err)
		}
	}
	s.coldCancelMilli = float64(time.Since(began)) / float64(time.Millisecond) / coldCancels
	return nil
}

func printScale(steps []step, redisEach float64) {
	blankZero := func(value float64) string {
		if value == 0 {
			return ""
		}
		return number(value)
	}
	var rows [][]string
	for _, s := range steps {
		rows = append(rows, []string{
			number(float64(s.pending)), number(s.HeapBytes / megabyte), number(s.FirstActionMillis), number(s.LatenessP99Millis),
			fmt.Sprintf("%.2f", s.IdlePercent), blankZero(s.loadedBytesEach), blankZero(s.brokerBytesEach),
			blankZero(s.diskEach), blankZero(s.restartSecs), blankZero(s.coldCancelMilli),
		})
	}
	printTable(os.Stdout, []string{
		"Pending", "Scheduler heap, MB", "Start to first action, ms", "Lateness p99, ms", "Idle, % of a core",
		"Broker memory each after loading, B", "The same at rest, B", "Disk each, B", "Broker restart, s", "Cancel of an idle key, ms",
	}, rows)
	fmt.Printf("With a million pending, Redis has %s bytes resident for each.\n", number(redisEach))
}
