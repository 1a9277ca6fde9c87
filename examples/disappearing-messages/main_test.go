package main

import (
	"testing"

	"github.com/unless/unless/examples/internal/demo/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestStory(t *testing.T) {
	demotest.RunBothWays(t, nil, "Instance A stops", "All 24 messages are gone")
}
