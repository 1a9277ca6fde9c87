package bulk

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
)

// plan keeps the targets between the passes in a file, so that their number needs no limit.
type plan struct {
	file    *os.File
	buffer  *bufio.Writer
	encoder *gob.Encoder
	removed bool
}

func newPlan(dir string) (*plan, error) {
	file, err := os.CreateTemp(dir, "bulk-")
	if err != nil {
		return nil, fmt.Errorf("make a file for the list of matches: %w", err)
	}
	buffer := bufio.NewWriter(file)
	// Where an open file can be removed, not even a crash leaves users' keys behind.
	removed := os.Remove(file.Name()) == nil
	return &plan{file: file, buffer: buffer, encoder: gob.NewEncoder(buffer), removed: removed}, nil
}

func (p *plan) add(t target) error {
	if t.size() == 0 {
		return nil
	}
	if err := p.encoder.Encode(t); err != nil {
		return fmt.Errorf("write the list of matches: %w", err)
	}
	return nil
}

// targets reads the targets back, once all are added.
func (p *plan) targets(yield func(target) error) error {
	if err := p.buffer.Flush(); err != nil {
		return fmt.Errorf("write the list of matches: %w", err)
	}
	if _, err := p.file.Seek(0, io.SeekStart); err != nil {
		return fmt.Errorf("read the list of matches: %w", err)
	}
	decoder := gob.NewDecoder(p.file)
	for {
		var t target
		switch err := decoder.Decode(&t); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read the list of matches: %w", err)
		}
		if err := yield(t); err != nil {
			return err
		}
	}
}

func (p *plan) close() error {
	err := p.file.Close()
	if p.removed {
		return err
	}
	return errors.Join(err, os.Remove(p.file.Name()))
}
