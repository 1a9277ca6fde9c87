package main

import (
	"strings"
	"testing"

	"github.com/unless/unless/examples/internal/demo/demotest"
)

func TestMain(m *testing.M) { demotest.Main(m, main) }

func TestStory(t *testing.T) {
	t.Parallel()
	demotest.RunBothWays(t, nil, "updated", "too_late", "registered", "arrives as <1@mail.example>", "CompensationCompleted",
		"The inbox has just what it should")
}

func TestTypedMailIsUndoneOrEditedAndSent(t *testing.T) {
	t.Parallel()
	cmd := demotest.Command(t, "-i")
	cmd.Stdin = strings.NewReader("oops\n\n\nhelo\nhello \x1b[2J\n")
	output, err := cmd.CombinedOutput()
	for _, want := range []string{"press Enter to undo", `Undone: "oops"`, `Edited: "hello \x1b[2J"`, `Sent: "hello \x1b[2J"`,
		"Its message id is <1@mail.example>", `The inbox has ["hello \x1b[2J"]`} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("the error is %v; want none, and %q in:\n%s", err, want, output)
		}
	}
}

func TestBadServerAddressIsAnError(t *testing.T) {
	t.Parallel()
	output, err := demotest.Command(t, "-nats", "nats://127.0.0.1:port").CombinedOutput()
	if err == nil || !strings.Contains(string(output), "connect to the -nats server") {
		t.Errorf("the error is %v, with:\n%s", err, output)
	}
}
