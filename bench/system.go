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

	nameNoRemoval        = "Unless, no removal"
	nameHTTP             = "Unless over HTTP"
	nameCluster          = "Unless, three nodes"
	nameClusterNoRemoval = "Unless, three nodes, no removal"
	nameNATSCluster      = "NATS scheduler, three nodes"
)

// settings is how a workload wants each system set up.
type settings struct {
	sync syncMode
	// retention is how long a settled action is kept. Zero leaves the system's default.
	retention time.Duration
	// defaultWorkers leaves Unless its default concurrency, and gives asynq 32 workers in all.
	defaultWorkers bool
	// uniqueKeys has River refuse a second job for a key in single calls, as the others do.
	uniqueKeys bool
	payload    func(n int) json.RawMessage
}

// tuned is for the workloads that measure one thing at a time, with as many workers as help.
func tuned(sync syncMode) settings {
	return settings{sync: sync, uniqueKeys: true, payload: fillerPayload}
}

// defaults is for the workloads that take Unless as it comes.
func defaults(sync syncMode) settings {
	return settings{sync: sync, defaultWorkers: true, payload: orderPayload}
}

func shortRetention(sync syncMode) settings {
	s := defaults(sync)
	s.retention = 5 * time.Second
	return s
}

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
	open func(context.Context, *lab, settings) (system, error)
}

func contenders() []contender {
	return []contender{
		{nameEmbedded, openEmbedded}, {nameSeparate, openSeparate}, {nameRiver, openRiver},
		{nameAsynq, openAsynq}, {nameNATS, openNATSScheduler}, {nameBare, openBare},
		{nameNoRemoval, openNoRemoval}, {nameHTTP, openHTTP}, {nameCluster, openCluster}, {nameClusterNoRemoval, openClusterNoRemoval},
		{nameNATSCluster, openNATSCluster},
	}
}

func keyOf(n int) string { return "k" + strconv.Itoa(n) }

// numberOf returns -1 for what is not a key.
func numberOf(key string) int {
	n, err := strconv.Atoi(strings.TrimPrefix(key, "k"))
	if err != nil {
		return -1
	}
	return n
}
