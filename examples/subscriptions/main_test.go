package main

import (
	"testing"

	"github.com/unless/unless/examples/internal/demo/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestStory(t *testing.T) {
	demotest.Run(t, nil, "invoice ada-2030-02-28", "reminder of ada-2030-03-31", "too_late", "Every customer got just what they should")
}
