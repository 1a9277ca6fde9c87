package engine

import (
	"encoding/json"
	"os"
	"testing"
	"time"
)

func TestTheDefaultTimeoutsAreThoseOfTheClients(t *testing.T) {
	text, err := os.ReadFile("../test/scenarios/testdata/names.json")
	if err != nil {
		t.Fatal(err)
	}
	var shared struct{ Seconds map[string]float64 }
	if err := json.Unmarshal(text, &shared); err != nil {
		t.Fatal(err)
	}
	for name, ours := range map[string]time.Duration{"retry_for": defaultDeadline, "shutdown_timeout": defaultShutdown} {
		if ours.Seconds() != shared.Seconds[name] {
			t.Errorf("%s is %v in Go, and %v s in the clients", name, ours, shared.Seconds[name])
		}
	}
	if shared.Seconds["timeout"] <= defaultDeadline.Seconds() {
		t.Error("a client gives up on a request before the server does")
	}
}
