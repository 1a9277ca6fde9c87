package testkit

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"go.uber.org/goleak"
)

const (
	// testsPerCore is above 1 because a test on a broker spends much of its time waiting. Under the race detector it
	// does not, and more tests at once would only take the processor from each other's brokers.
	testsPerCore = 3
	// gcPercent is high because each test starts a broker on a small heap, which would be collected all the time.
	gcPercent = 400
)

// Main runs a package's tests, and fails if they leave a goroutine behind. Benchmarks keep Go's default collector.
func Main(m *testing.M, options ...goleak.Option) {
	parallel := runtime.GOMAXPROCS(0)
	if !detectsRaces() {
		parallel *= testsPerCore
	}
	MainWithParallel(m, parallel, options...)
}

func detectsRaces() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// MainWithParallel is [Main] with that many tests at once, unless -parallel is given.
func MainWithParallel(m *testing.M, parallel int, options ...goleak.Option) {
	_ = flag.Set("test.parallel", strconv.Itoa(parallel)) // The flag takes any number.
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		debug.SetGCPercent(gcPercent)
	}
	goleak.VerifyTestMain(m, options...)
}
