package scheduler_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/schedulertest"
)

// logBytes is what the broker counts, with each record's subject and headers.
func (p *probe) logBytes() (total uint64) {
	log := testkit.Engine(p.s)
	for shard := range log.Shards() {
		total += testkit.Must(log.Namespace().LogInfo(p.ctx(), shard))(p.t).State.Bytes
	}
	return total
}

// sizedPayload is 128 bytes as JSON.
func sizedPayload() string { return strings.Repeat(rand.Text(), 5)[:126] }

func TestAWaitingActionTakesAtMost600BytesOfLog(t *testing.T) {
	t.Parallel()
	// Real time has all its digits, where fake time has none.
	s := testkit.Scheduler(t, newSite(t).broker.JetStream(), scheduler.Config{})
	k := define(t, s, "expire")
	const actions = 100
	for i := range actions {
		k.add(fmt.Sprintf("order-%07d", i), sizedPayload(), 15*time.Minute+time.Duration(i)*time.Millisecond)
	}
	each := k.logBytes() / actions
	t.Logf("a waiting action takes %d bytes", each)
	if each > 600 {
		t.Error("that is over 600")
	}
}

func TestARunOfASeriesTakesAtMost2500BytesOfLog(t *testing.T) {
	t.Parallel()
	start := time.Date(2030, time.January, 1, 12, 34, 56, 789012000, time.UTC)
	env := schedulertest.New(t, schedulertest.Config{Start: start})
	k := define(t, env.Scheduler(), "report").handle(succeed)
	k.schedule(action.Scheduled, "clinic-0000007", sizedPayload(), scheduler.Every(time.Minute+time.Microsecond))
	// From here on the key remembers as many runs as it ever will.
	env.Advance(20*time.Minute + time.Second)
	before := k.logBytes()
	const runs = 20
	env.Advance(runs * time.Minute)
	equal(t, "the number of runs", len(k.runsOf("clinic-0000007")), 20+runs)
	each := (k.logBytes() - before) / runs
	t.Logf("a run takes %d bytes", each)
	if each > 2500 {
		t.Error("that is over 2,500")
	}
}
