//go:build fault && linux

package fault

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

type ending string

const (
	succeeded   ending = "succeeded"
	failed      ending = "failed"
	gaveUp      ending = "gave up"
	interrupted ending = "interrupted"
)

// run is one call of a handler or an undo, in the handler's own words. One that was killed has no ending.
type run struct {
	Worker        string
	Number        int64
	ID, PayloadID string
	BusinessKey   string
	Key           string
	Due           time.Time
	SeriesID      string `json:",omitempty"`
	Attempt       int
	Undo          bool `json:",omitempty"`
	// Resumed says that an earlier run had saved progress.
	Resumed bool `json:",omitempty"`
	Began   time.Time
	Ended   time.Time `json:",omitzero"`
	Ending  ending    `json:",omitempty"`
}

func (r run) String() string {
	text := fmt.Sprintf("%s attempt %d on %s began %s", r.ID, r.Attempt, r.Worker, clockTime(r.Began))
	if r.Undo {
		text = "the undo of " + text
	}
	if r.Ending == "" {
		return text + " and never ended"
	}
	return fmt.Sprintf("%s and %s %s", text, r.Ending, clockTime(r.Ended))
}

// journal is one process's file of runs. A line is one unbuffered write, so a kill cannot take it back.
type journal struct {
	worker string
	file   *os.File
	runs   atomic.Int64
}

func openJournal(dir, worker string) (*journal, error) {
	file, err := openLog(dir, fmt.Sprintf("%s.%d.journal", worker, time.Now().UnixNano()))
	return &journal{worker: worker, file: file}, err
}

// note ends the process on an error, which fails the test: a gap in the evidence could hide a run.
func (j *journal) note(r run) {
	line, err := json.Marshal(r)
	if err == nil {
		_, err = j.file.Write(append(line, '\n'))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "write the journal:", err)
		os.Exit(1)
	}
}

// readRuns returns the runs of all journals, by action id.
func readRuns(dir string) (map[string][]run, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.journal"))
	if err != nil {
		return nil, err
	}
	runs := map[string][]run{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		latest := map[int64]run{}
		for line := range bytes.Lines(text) {
			if !bytes.HasSuffix(line, []byte("\n")) {
				break // A kill came in the middle of the write.
			}
			var r run
			if err := json.Unmarshal(line, &r); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			latest[r.Number] = r
		}
		for _, r := range latest {
			runs[r.ID] = append(runs[r.ID], r)
		}
	}
	return runs, nil
}
