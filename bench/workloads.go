package main

import (
	"context"
	"time"
)

type workload struct {
	name     string
	systems  []string
	disks    []disk
	settings settings
	run      func(context.Context, system, *trial) error
	// long marks those that take minutes, and so get fewer rounds.
	long bool
}

func workloads() []workload {
	var (
		plain, both    = []disk{plainDisk}, []disk{plainDisk, slowDisk}
		embedded       = []string{nameEmbedded}
		program        = []string{nameServe}
		besideAsynq    = []string{nameEmbedded, nameAsynq}
		besideRiver    = []string{nameEmbedded, nameRiver}
		shortRetention = settings{retention: 5 * time.Second}
		series         = settings{series: true}
		tenants        = settings{tenants: true}
	)
	return []workload{
		{
			name: "calls", systems: []string{nameEmbedded, nameAsynq, nameRiver, nameServe}, disks: both,
			settings: settings{uniqueKeys: true}, run: runCalls,
		},
		{name: "drain", systems: besideAsynq, disks: both, run: runDrain},
		{name: "flow", systems: besideRiver, disks: both, settings: shortRetention, run: runFlow, long: true},
		{name: "lives", systems: besideRiver, disks: both, settings: shortRetention, run: runLives, long: true},
		{
			name: "cluster", systems: []string{nameClusterNoRemoval, nameCluster, nameNATSCluster}, disks: plain,
			settings: shortRetention, run: runFlow, long: true,
		},
		{name: "memory-small", systems: program, disks: plain, run: runMemory(smallMemory, 100_000), long: true},
		{name: "memory-large", systems: program, disks: plain, run: runMemory(largeMemory, 1_000_000), long: true},
		{name: "series-few", systems: embedded, disks: plain, settings: series, run: runGrowth(fewSeriesCPU, 10_000)},
		{
			name: "series-many", systems: embedded, disks: plain,
			settings: series, run: runGrowth(manySeriesCPU, 100_000), long: true,
		},
		{name: "tenants-few", systems: embedded, disks: plain, settings: tenants, run: runGrowth(fewTenantsCPU, 5000)},
		{
			name: "tenants-many", systems: embedded, disks: plain,
			settings: tenants, run: runGrowth(manyTenantsCPU, 50_000), long: true,
		},
		{name: "race", systems: []string{nameEmbedded, nameAsynq, nameRiver, nameNATS}, disks: plain, run: runRace},
		{name: "disk", systems: besideAsynq, disks: plain, run: runDisk, long: true},
	}
}
