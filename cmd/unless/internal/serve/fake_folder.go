package serve

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wholefile"
)

const (
	// fakeData is the folder, within a data folder, that has all of a server on fake time.
	// A program that embeds the broker and opens the outer folder finds no action in it.
	fakeData  = "fake-time"
	clockFile = "fake-clock.json"
)

// checkClock refuses a folder that was used with the other clock. Its actions would fire years early or late.
func checkClock(dir string, fake bool) error {
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	}
	switch {
	case !fake && (has(fakeData) || has(clockFile)):
		return exit.WithHint(fmt.Errorf("the folder %s was used with --fake-time, so it cannot run on real time", dir),
			"Choose another folder with --data.")
	case fake && (has("jetstream") || has(natsMark)):
		return exit.WithHint(fmt.Errorf("the folder %s was used on real time, so it cannot run with --fake-time", dir),
			"Leave out --data to get a temporary folder.")
	}
	return nil
}

// savedClock is where a folder's clock goes on when it is opened again.
type savedClock struct {
	Now time.Time `json:"now"`
	// Stamp is past those that have been given out.
	Stamp time.Time `json:"stamp"`
}

// loadClock returns the zero value for a new folder.
func loadClock(dir string) (saved savedClock, err error) {
	path := filepath.Join(dir, clockFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return saved, fmt.Errorf("read the fake clock in %s: %w", path, err)
	}
	return saved, nil
}

func (c savedClock) save(dir string) error {
	format := wholefile.Format{Name: "a fake clock", Begins: func(*bufio.Reader) bool { return true }}
	write := func(w io.Writer) error { return json.NewEncoder(w).Encode(c) }
	if err := wholefile.Save(filepath.Join(dir, clockFile), format, write); err != nil {
		return fmt.Errorf("save the fake clock: %w", err)
	}
	return nil
}
