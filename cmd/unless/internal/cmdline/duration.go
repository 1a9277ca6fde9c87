package cmdline

import (
	"time"

	"github.com/unless/unless/internal/wire"
)

// Duration is a flag for a duration with the units d and w.
type Duration struct {
	// Value is nil until the flag is given.
	Value *wire.Duration
}

func (f *Duration) Type() string { return "duration" }

func (f *Duration) Set(text string) error {
	duration, err := wire.ParseDuration(text)
	f.Value = new(wire.Duration(duration))
	return err
}

func (f *Duration) String() string {
	if f.Value == nil {
		return ""
	}
	return f.Value.String()
}

// OrZero returns zero for a flag that was not given.
func (f *Duration) OrZero() time.Duration {
	if f.Value == nil {
		return 0
	}
	return time.Duration(*f.Value)
}
