package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
)

const (
	probeActions = 5000
	idleSpell    = 10 * time.Second
)

// probeReport is what a fresh scheduler process finds on a broker that holds many pending actions.
type probeReport struct {
	FirstActionMillis float64
	LatenessP99Millis float64
	HeapBytes         float64
	IdlePercent       float64
}

// medianProbe gives the median of each figure over a few probes.
func medianProbe(ctx context.Context, broker *process) (probeReport, error) {
	reports := make([]probeReport, probes)
	for i := range reports {
		var err error
		if reports[i], err = probe(ctx, broker); err != nil {
			return probeReport{}, err
		}
	}
	median := func(figure func(probeReport) float64) float64 {
		slices.SortFunc(reports, func(a, b probeReport) int { return cmp.Compare(figure(a), figure(b)) })
		return figure(reports[probes/2])
	}
	return probeReport{
		FirstActionMillis: median(func(r probeReport) float64 { return r.FirstActionMillis }),
		LatenessP99Millis: median(func(r probeReport) float64 { return r.LatenessP99Millis }),
		HeapBytes:         median(func(r probeReport) float64 { return r.HeapBytes }),
		IdlePercent:       median(func(r probeReport) float64 { return r.IdlePercent }),
	}, nil
}

func probe(ctx context.Context, broker *process) (report probeReport, err error) {
	self, err := os.Executable()
	if err != nil {
		return report, err
	}
	cmd := exec.CommandContext(ctx, self, "-probe", broker.addr)
	cmd.Stderr = os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return report, fmt.Errorf("probe: %w", err)
	}
	err = json.Unmarshal(printed, &report)
	return report, err
}

// runProbe is a process of its own, so that its heap and its CPU time are the scheduler's alone.
func runProbe(ctx context.Context, addr string) error {
	began := time.Now()
	l := &lab{}
	defer l.clear()
	u, err := dialUnless(ctx, l, addr)
	if err != nil {
		return err
	}
	first := int(began.UnixMicro()) // No other probe or load has these keys.
	steady := began.Add(2 * time.Second)
	runs := newTally(first, 1+probeActions, func(n int) time.Time {
		if n == first {
			return began
		}
		return steady.Add(time.Duration(n-first) * time.Millisecond)
	})
	if err := errors.Join(u.schedule(ctx, first, began), u.work(ctx, runs.ran), runs.await(ctx, 1)); err != nil {
		return err
	}
	report := probeReport{FirstActionMillis: percentileMillis(runs.lateness(), 100)}

	if err := errors.Join(u.load(ctx, first+1, first+1+probeActions, runs.due), runs.await(ctx, 1+probeActions)); err != nil {
		return err
	}
	if faults := runs.faults(); faults != "" {
		return errors.New(faults)
	}
	report.LatenessP99Millis = percentileMillis(runs.lateness(), 99)

	if err := sleepUntil(ctx, time.Now().Add(2*time.Second)); err != nil {
		return err
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	report.HeapBytes = float64(memory.HeapAlloc)

	before := cpuTime()
	if err := sleepUntil(ctx, time.Now().Add(idleSpell)); err != nil {
		return err
	}
	report.IdlePercent = 100 * float64(cpuTime()-before) / float64(idleSpell)
	return json.NewEncoder(os.Stdout).Encode(report)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It cannot fail with these arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
