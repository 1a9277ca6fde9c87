package main

import (
	"context"
	"strconv"
	"strings"
	"time"
)

// disk says whether a trial's syncs take as long as the machine's disk needs, or syncDelay longer.
type disk string

const (
	plainDisk disk = "plain"
	slowDisk  disk = "slow"

	syncDelay = 2 * time.Millisecond
)

const (
	nameEmbedded         = "Unless"
	nameServe            = "Unless over HTTP"
	nameCluster          = "Unless, three nodes"
	nameClusterNoRemoval = "Unless, three nodes, no removal"
	nameRiver            = "River"
	nameAsynq            = "asynq"
	nameNATS             = "NATS scheduler"
	nameNATSCluster      = "NATS scheduler, three nodes"
)

func isUnless(system string) bool { return strings.HasPrefix(system, nameEmbedded) }

// settings is how a workload departs from the defaults. Every system syncs before it answers.
type settings struct {
	// retention is how long a settled action is kept. Zero leaves the system's default.
	retention time.Duration
	// uniqueKeys has River refuse a second job for a key in single calls, as the others do.
	uniqueKeys bool
	// series has Unless load an hourly series in place of each action, and tenants gives each a tenant of its own.
	series, tenants bool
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
		{nameEmbedded, openEmbedded},
		{nameServe, openServed},
		{nameClusterNoRemoval, openClusterNoRemoval},
		{nameCluster, openCluster},
		{nameRiver, openRiver},
		{nameAsynq, openAsynq},
		{nameNATS, openNATSScheduler},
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
