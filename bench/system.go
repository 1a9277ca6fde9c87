package main

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"
)

// syncMode pairs like with like: interval with Redis's everysec and
// synchronous_commit=off, and always with an fsync before each answer.
type syncMode string

const (
	syncInterval syncMode = "interval"
	syncAlways   syncMode = "always"
)

const (
	nameEmbedded = "Unless"
	nameSeparate = "Unless, separate broker"
	nameRiver    = "River"
	nameAsynq    = "asynq"
	nameNATS     = "NATS scheduler"
	nameBare     = "bare appends"
)

// system is a scheduler on a fresh server. Actions are numbered from 0. The lab stops it.
type system interface {
	schedule(ctx context.Context, n int, at time.Time) error
	// load schedules the actions from first up to end, in the system's fastest way.
	load(ctx context.Context, first, end int, at func(n int) time.Time) error
	// cancel reports whether the system said that the action is cancelled.
	cancel(ctx context.Context, n int) (bool, error)
	// work starts workers that call ran for each action.
	work(ctx context.Context, ran func(n int)) error
}

type contender struct {
	name string
	open func(context.Context, *lab, syncMode) (system, error)
}

func contenders() []contender {
	return []contender{
		{nameEmbedded, openEmbedded}, {nameSeparate, openSeparate}, {nameRiver, openRiver},
		{nameAsynq, openAsynq}, {nameNATS, openNATSScheduler}, {nameBare, openBare},
	}
}

// payload is 128 bytes of JSON.
var payload = json.RawMessage(`"` + strings.Repeat("x", 126) + `"`)

func keyOf(n int) string { return "k" + strconv.Itoa(n) }

// numberOf returns -1 for what is not a key.
func numberOf(key string) int {
	n, err := strconv.Atoi(strings.TrimPrefix(key, "k"))
	if err != nil {
		return -1
	}
	return n
}
