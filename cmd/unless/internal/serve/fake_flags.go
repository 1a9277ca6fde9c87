package serve

import (
	"net"
	"time"

	"github.com/spf13/pflag"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/embedded"
	"github.com/unless/unless/internal/faketime"
	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// fakeFlags make a server for tests.
type fakeFlags struct {
	on        bool
	startText string
	// start is zero unless it was given.
	start         time.Time
	stopWithStdin bool
	// temporary says that the server makes its own data folder, and removes it at the end.
	temporary bool
}

func (f *fakeFlags) addTo(flags *pflag.FlagSet) {
	flags.BoolVar(&f.on, "fake-time", false,
		"for tests: keep a clock that moves only by POST /v1/test/advance, and no data unless --data is given")
	flags.StringVar(&f.startText, "fake-time-start", "",
		"the `time` at which the fake clock begins (default 2030-01-01T12:00:00Z)")
	flags.BoolVar(&f.stopWithStdin, "stop-with-stdin", false,
		"with --fake-time, stop when standard input ends, as a pipe from a test does when the test dies")
}

// checkFakeTime keeps a server whose clock anyone can move away from other machines and from real data.
// It also chooses the defaults that suit a test.
func (f *Flags) checkFakeTime(given *pflag.FlagSet) (err error) {
	for _, name := range []string{"fake-time-start", "stop-with-stdin"} {
		if given.Changed(name) && !f.fake.on {
			return exit.Usagef("--%s needs --fake-time", name)
		}
	}
	if !f.fake.on {
		return nil
	}
	for _, name := range []string{"nats", "peers", "restore"} {
		if given.Changed(name) {
			return exit.Usagef("--fake-time keeps its actions apart from all real ones, so it cannot go with --%s", name)
		}
	}
	if address, err := net.ResolveTCPAddr("tcp", f.http.address); err == nil && !address.IP.IsLoopback() {
		return exit.Usagef("with --fake-time, --listen must be on loopback, such as 127.0.0.1:7420")
	}
	if given.Changed("fake-time-start") {
		if f.fake.start, err = parseFakeTime("--fake-time-start", f.fake.startText); err != nil {
			return exit.AsUsage(err)
		}
	}
	f.fake.temporary = !given.Changed("data")
	if !given.Changed("sync") {
		f.broker.sync = embedded.SyncInterval
	}
	if !given.Changed("shards") {
		f.scheduler.Shards = 1
	}
	if f.shutdown.Value == nil {
		f.shutdown.Value = new(wire.Duration(time.Millisecond))
	}
	return nil
}

func parseFakeTime(field, text string) (time.Time, error) {
	at, err := wire.ParseTime(field, text)
	if err != nil {
		return at, err
	}
	return at.UTC(), checkFakeYear(field, at)
}

func checkFakeYear(field string, at time.Time) error {
	if err := faketime.CheckYear(at); err != nil {
		return input.Refuse(field, "is out of range: %v", err)
	}
	return nil
}
