package main

import (
	"testing"

	"github.com/unless/unless/examples/internal/demo/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestStory(t *testing.T) {
	demotest.Run(t, nil,
		"to ada: new comments: Is it still for sale? / I can collect it today",
		"5 Mar 08:00:00  to ada: Spring sale",
		"to customer-5: Reset your password",
		"Everyone got just what they should")
}
