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

// plan says which trials a run has.
type plan struct {
	rounds, longRounds int
	only               *regexp.Regexp
	// common has what all its trials share.
	common trial
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	quick := flag.Bool("quick", false, "only see that it works: one round, a tenth of every count, and flows of 10 seconds")
	rounds := flag.Int("rounds", 3, "rounds to take the median of")
	longRounds := flag.Int("long-rounds", 1, "how many of the rounds include the workloads that take minutes")
	seconds := flag.Int("seconds", 60, "how long lives and flows go on")
	only := flag.String("only", "", "run only the trials whose name matches this `regexp`, such as '^flow/.*/slow'")
	list := flag.Bool("list", false, "print the names of the trials, and run none")
	cpuProfile := flag.String("cpuprofile", "", "write the last trial's CPU profile to a `file`; choose it with -only")
	scale := flag.Int("scale", 0, "instead, measure with up to this `many` pending actions, such as 10000000")
	probe := flag.String("probe", "", "internal: be the fresh scheduler process of a scale run, on this `broker`")
	oneTrial := flag.String("trial", "", "internal: be the process of this `trial`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if *probe != "" {
		return runProbe(ctx, *probe)
	}
	if *oneTrial != "" {
		return runTrial(ctx, *oneTrial)
	}

	filter, err := regexp.Compile(*only)
	switch {
	case err != nil:
		return fmt.Errorf("-only: %w", err)
	case *rounds < 1:
		return errors.New("-rounds must be at least 1")
	case *longRounds < 0 || *longRounds > *rounds:
		return errors.New("-long-rounds must be from 0 to -rounds")
	case *seconds < 10 || *seconds > 600:
		return errors.New("-seconds must be from 10 to 600")
	}
	p := plan{rounds: *rounds, longRounds: *longRounds, only: filter}
	p.common = trial{Shrink: 1, Length: time.Duration(*seconds) * time.Second, CPUProfile: *cpuProfile}
	if *quick {
		p.rounds = 1
		p.common.Shrink = 10
		p.common.Length = 10 * time.Second
	}
	if len(p.trials(1)) == 0 {
		return errors.New("no trial was chosen; -list prints the names that -only is matched against")
	}
	if *list {
		for _, t := range p.trials(1) {
			fmt.Println(t.name())
		}
		return nil
	}

	lab, err := newLab(ctx)
	if err != nil {
		return err
	}
	defer lab.close()
	if *scale > 0 {
		return runScale(ctx, lab, *scale)
	}
	p.common.LabDir = lab.dir
	results, err := p.run(ctx)
	results.print(os.Stdout)
	if *quick {
		fmt.Println("With -quick every count is a tenth of what is shown, so this says nothing about the targets.")
	}
	return err
}

// trials takes the systems in turn within a round, so that a drift of the machine touches all alike.
func (p plan) trials(round int) (chosen []trial) {
	for _, w := range workloads() {
		if w.long && round > p.longRounds {
			continue
		}
		for _, disk := range w.disks {
			for _, system := range w.systems {
				t := p.common
				t.Workload, t.System, t.Disk = w.name, system, disk
				if p.only.MatchString(t.name()) {
					chosen = append(chosen, t)
				}
			}
		}
	}
	return chosen
}

// run goes on after a trial that fails, which gives no figures.
func (p plan) run(ctx context.Context) (all *results, failures error) {
	all = newResults()
	for round := 1; round <= p.rounds; round++ {
		for _, t := range p.trials(round) {
			began := time.Now()
			found, err := t.spawn(ctx)
			took := time.Since(began).Round(100 * time.Millisecond)
			switch {
			case ctx.Err() != nil:
				return all, errors.Join(failures, ctx.Err())
			case err != nil:
				failures = errors.Join(failures, fmt.Errorf("%s: %w", t.name(), err))
				fmt.Fprintf(os.Stderr, "round %d: %s failed: %v\n", round, t.name(), err)
			default:
				all.add(t.System, t.Disk, found)
				fmt.Fprintf(os.Stderr, "round %d: %s took %s\n", round, t.name(), took)
			}
		}
	}
	return all, failures
}
