package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

// trialPatience is how long a trial may take, beyond the length of a flow.
const trialPatience = 10 * time.Minute

// trial is one workload on one system and one disk. It runs in a process of its own, which gets it as JSON.
// So its CPU time and its heap are its own, and only its syncs are delayed.
type trial struct {
	Workload string
	System   string
	Disk     disk
	// Shrink divides every count.
	Shrink int
	// Length is how long lives and flows go on.
	Length     time.Duration
	LabDir     string
	CPUProfile string

	report report
}

// report is what a trial has found.
type report struct {
	Figures map[measure]float64
	Notes   map[measure]string
}

func (t *trial) name() string { return fmt.Sprintf("%s/%s/%s", t.Workload, t.System, t.Disk) }

func (t *trial) count(full int) int { return full / t.Shrink }

func (t *trial) record(m measure, value float64) { t.report.Figures[m] = value }

func (t *trial) note(m measure, text string) { t.report.Notes[m] = text }

// check fails Unless for a run that was early or repeated, and notes it for a peer.
func (t *trial) check(m measure, runs *tally) error {
	faults := runs.faults()
	if faults == "" {
		return nil
	}
	if isUnless(t.System) {
		return errors.New(faults)
	}
	t.note(m, faults)
	return nil
}

// spawn runs the trial in a new process, and returns its report.
func (t *trial) spawn(ctx context.Context) (report, error) {
	self, err := os.Executable()
	if err != nil {
		return report{}, err
	}
	encoded, err := json.Marshal(t)
	if err != nil {
		return report{}, err
	}
	var printed bytes.Buffer
	cmd := exec.CommandContext(ctx, self, "-trial", string(encoded))
	cmd.Stdout, cmd.Stderr = &printed, os.Stderr
	// A killed trial would leave its servers running.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if t.Disk == slowDisk {
		err = runWithSlowSyncs(cmd)
	} else {
		err = cmd.Run()
	}
	if err != nil {
		return report{}, err
	}
	var found report
	err = json.Unmarshal(printed.Bytes(), &found)
	return found, err
}

// runTrial is the process that spawn starts.
func runTrial(ctx context.Context, encoded string) error {
	t := &trial{report: report{Figures: map[measure]float64{}, Notes: map[measure]string{}}}
	if err := json.Unmarshal([]byte(encoded), t); err != nil {
		return fmt.Errorf("-trial: %w", err)
	}
	w := slices.IndexFunc(workloads(), func(w workload) bool { return w.name == t.Workload })
	c := slices.IndexFunc(contenders(), func(c contender) bool { return c.name == t.System })
	if w < 0 || c < 0 {
		return fmt.Errorf("-trial: there is no %s", t.name())
	}
	if t.CPUProfile != "" {
		file, err := os.Create(t.CPUProfile)
		if err != nil {
			return fmt.Errorf("-cpuprofile: %w", err)
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	if err := t.run(ctx, workloads()[w], contenders()[c]); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(t.report)
}

func (t *trial) run(ctx context.Context, w workload, c contender) error {
	ctx, cancel := context.WithTimeout(ctx, trialPatience+t.Length)
	defer cancel()
	l := &lab{dir: t.LabDir}
	defer l.clear()
	sys, err := c.open(ctx, l, w.settings)
	if err != nil {
		return err
	}
	return w.run(ctx, sys, t)
}
