// Command bench measures Unless beside River, asynq and the NATS message
// scheduler, on real servers that it starts on loopback. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"
)

// sizes says how much work a run does.
type sizes struct {
	rounds        int
	calls, drain  int
	steadyActions int
	raceBursts    int
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	quick := flag.Bool("quick", false, "one round at a fifth of the size")
	rounds := flag.Int("rounds", 3, "rounds to take the median of")
	only := flag.String("only", "", "run only what matches this `regexp`, against \"workload/system/sync\"")
	chart := flag.String("chart", "", "write a chart of lateness to this SVG `file`")
	scale := flag.Int("scale", 0, "instead, measure with up to this `many` pending actions, such as 10000000")
	probe := flag.String("probe", "", "be the fresh scheduler process of a scale run, on the broker at this `URL`")
	flag.Parse()
	filter, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if *rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *probe != "" {
		return runProbe(ctx, *probe)
	}

	lab, err := newLab(ctx)
	if err != nil {
		return err
	}
	defer lab.close()
	if *scale > 0 {
		return runScale(ctx, lab, *scale)
	}
	size := sizes{rounds: *rounds, calls: 50_000, drain: 100_000, steadyActions: 5000, raceBursts: 3}
	if *quick {
		size = sizes{rounds: 1, calls: 10_000, drain: 20_000, steadyActions: 2000, raceBursts: 1}
	}
	results, err := compare(ctx, lab, size, filter)
	if err != nil {
		return err
	}
	if *chart != "" {
		if err := os.WriteFile(*chart, latenessChart(results), 0o644); err != nil {
			return err
		}
	}
	results.print(os.Stdout)
	return nil
}

// compare takes the systems in turn within each round, so that a drift of the machine touches all alike.
func compare(ctx context.Context, lab *lab, size sizes, filter *regexp.Regexp) (*results, error) {
	all := newResults()
	for round := 1; round <= size.rounds; round++ {
		for _, w := range workloads() {
			for _, sync := range []syncMode{syncInterval, syncAlways} {
				for _, c := range contenders() {
					name := fmt.Sprintf("%s/%s/%s", w.name, c.name, sync)
					if !filter.MatchString(name) || !w.applies(c.name, sync) {
						continue
					}
					began := time.Now()
					if err := runTrial(ctx, lab, c, w, &trial{results: all, size: size, system: c.name, sync: sync}); err != nil {
						return nil, fmt.Errorf("%s: %w", name, err)
					}
					fmt.Fprintf(os.Stderr, "round %d: %s took %s\n", round, name, time.Since(began).Round(100*time.Millisecond))
				}
			}
		}
	}
	return all, nil
}

func runTrial(ctx context.Context, lab *lab, c contender, w workload, t *trial) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	defer lab.clear()
	sys, err := c.open(ctx, lab, t.sync)
	if err != nil {
		return err
	}
	return w.run(ctx, sys, t)
}
