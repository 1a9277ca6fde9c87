// Command bench measures Unless beside River, asynq and the NATS message
// scheduler, on real servers that it starts on loopback. See docs/performance.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"syscall"
	"time"
)

// sizes says how much work a run does.
type sizes struct {
	rounds, longRounds int
	calls, drain       int
	steadyActions      int
	raceBursts         int
	pending            int
	// length is how long lives and flow go on.
	length time.Duration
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
	longRounds := flag.Int("long-rounds", 1, "how many of the rounds include disk, lives and flow, which take minutes")
	seconds := flag.Int("seconds", 0, "how long lives and flow go on (default 60, or 15 with -quick)")
	only := flag.String("only", "", "run only what matches this `regexp`, against \"workload/system/sync\", such as '^(lives|flow)/Unless/'")
	cpuProfile := flag.String("cpuprofile", "", "write this process's CPU profile to a `file`; choose one trial with -only")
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
	if *longRounds < 0 || *longRounds > *rounds {
		return errors.New("-long-rounds must be from 0 to -rounds")
	}
	if *seconds != 0 && (*seconds < 10 || *seconds > 600) {
		return errors.New("-seconds must be from 10 to 600")
	}
	size := sizes{rounds: *rounds, calls: 50_000, drain: 100_000, steadyActions: 5000, raceBursts: 3, pending: 500_000, length: time.Minute}
	if *quick {
		size = sizes{rounds: 1, calls: 10_000, drain: 20_000, steadyActions: 2000, raceBursts: 1, pending: 100_000, length: 15 * time.Second}
	}
	size.longRounds, size.length = *longRounds, cmp.Or(time.Duration(*seconds)*time.Second, size.length)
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
	if *cpuProfile != "" {
		file, err := os.Create(*cpuProfile)
		if err != nil {
			return fmt.Errorf("-cpuprofile: %w", err)
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if *scale > 0 {
		return runScale(ctx, lab, *scale)
	}
	results, err := compare(ctx, lab, size, filter)
	if len(results.values) == 0 {
		return cmp.Or(err, errors.New("no trial was chosen; -only is matched against names such as \"lives/Unless/always\""))
	}
	results.print(os.Stdout)
	if *chart != "" && err == nil {
		err = os.WriteFile(*chart, latenessChart(results), 0o644)
	}
	return err
}

// compare takes the systems in turn within each round, so that a drift of the machine touches all alike.
// A trial that fails gives no figures, and the others go on.
func compare(ctx context.Context, lab *lab, size sizes, filter *regexp.Regexp) (all *results, failures error) {
	all = newResults()
	for round := 1; round <= size.rounds; round++ {
		for _, w := range workloads() {
			for _, sync := range []syncMode{syncInterval, syncAlways} {
				for _, c := range contenders() {
					name := fmt.Sprintf("%s/%s/%s", w.name, c.name, sync)
					if !filter.MatchString(name) || !w.applies(c.name, sync) || w.long && round > size.longRounds {
						continue
					}
					began, t := time.Now(), &trial{results: newResults(), earlier: all, size: size, system: c.name, sync: sync}
					switch err := runTrial(ctx, lab, c, w, t); {
					case ctx.Err() != nil:
						return all, errors.Join(failures, ctx.Err())
					case err != nil:
						failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
						fmt.Fprintf(os.Stderr, "round %d: %s failed: %v\n", round, name, err)
					default:
						all.merge(t.results)
						fmt.Fprintf(os.Stderr, "round %d: %s took %s\n", round, name, time.Since(began).Round(100*time.Millisecond))
					}
				}
			}
		}
	}
	return all, failures
}

func runTrial(ctx context.Context, lab *lab, c contender, w workload, t *trial) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute+t.size.length)
	defer cancel()
	defer lab.clear()
	sys, err := c.open(ctx, lab, w.settings(t.sync))
	if err != nil {
		return err
	}
	return w.run(ctx, sys, t)
}
