package main

import (
	"testing"

	"github.com/unless/unless/examples/internal/demo/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestStory(t *testing.T) {
	demotest.Run(t, nil, "village to ada: see you on 5 Mar at 09:00", "see you on 14 Mar at 15:00", "Every patient got just what they should")
}
