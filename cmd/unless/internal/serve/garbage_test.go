package serve

import (
	"runtime/debug"
	"testing"
)

func TestALargerHeapGetsASmallerShareOfGarbage(t *testing.T) {
	for liveBytes, want := range map[uint64]int{0: 100, 16 << 20: 100, 64 << 20: 50, 128 << 20: 25, 64 << 30: 25} {
		if got := garbagePercent(liveBytes); got != want {
			t.Errorf("with %d bytes live, the collector gets %d%%, want %d%%", liveBytes, got, want)
		}
	}
}

func TestTheOperatorsSettingOfTheCollectorStands(t *testing.T) {
	const operators = 300
	for name, value := range map[string]string{"GOGC": "300", "GOMEMLIMIT": "1GiB"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			before := debug.SetGCPercent(operators)
			limitGarbage()
			if got := debug.SetGCPercent(before); got != operators {
				t.Errorf("the collector has %d%%, want %d%%", got, operators)
			}
		})
	}
}
