//go:build fault && linux

package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/faultproxy"
)

// everyone is the victim of a fault in the cluster.
const everyone = "everyone"

// fault is one that was injected. It lasts until it is healed, and one in the cluster until that has recovered.
type fault struct {
	kind, victim string
	from, until  time.Time
	// staleReads says that a leader may have been deposed without knowing it.
	staleReads bool
}

// injector runs lanes of faults side by side. A lane has one fault at a time.
type injector struct {
	t       *testing.T
	cluster *cluster
	// fleet has the workers that call Run.
	fleet, pullers fleet
	clients        []uplink

	mu   sync.Mutex
	done []fault
}

// injection injects one sort of fault, waits and heals.
type injection func(*rand.Rand)

// lane is a group of faults with the same sort of target, and how many of them a run has.
type lane struct {
	sorts []injection
	count int
	// calm is the least time between two of its faults, even if the lane is behind its plan.
	calm time.Duration
}

// calmBetweenMachineFaults lets a cluster work between its faults. Some rules ask for progress within two minutes,
// and a cluster that goes from one election straight to the next owes none.
const calmBetweenMachineFaults = 12 * time.Second

// lanes shares out the faults. An embedded broker has no workers beside it. Three peers get every sort of fault at least once.
func (in *injector) lanes(faults int) []lane {
	if len(in.fleet) == 0 {
		return []lane{{sorts: in.embeddedFaults(), count: faults / 3}, {sorts: in.uplinkFaults(), count: faults - faults/3}}
	}
	inWorkers := faults * 2 / 5
	if in.cluster.router == nil {
		inBrokers := faults / 4
		return []lane{
			{sorts: in.natsFaults(), count: inBrokers},
			{sorts: in.workerFaults(), count: inWorkers},
			{sorts: in.uplinkFaults(), count: faults - inBrokers - inWorkers},
		}
	}
	inMachines := faults / 5
	lanes := []lane{
		{sorts: in.machineFaults(), count: inMachines, calm: calmBetweenMachineFaults},
		{sorts: in.workerFaults(), count: inWorkers},
		{sorts: in.uplinkFaults(), count: faults - inMachines - inWorkers},
	}
	for i, l := range lanes {
		if faults > 0 {
			lanes[i].count = max(l.count, len(l.sorts))
		}
	}
	return lanes
}

func (in *injector) run(seed uint64, lanes []lane, span time.Duration) {
	began := time.Now().Add(calmStart)
	var running sync.WaitGroup
	for number, l := range lanes {
		running.Go(func() {
			r := rand.New(rand.NewPCG(^seed, uint64(number)))
			for i := 0; i < l.count && !in.t.Failed(); i++ {
				// Every sort has its turn before any has another.
				if i%len(l.sorts) == 0 {
					r.Shuffle(len(l.sorts), func(a, b int) { l.sorts[a], l.sorts[b] = l.sorts[b], l.sorts[a] })
				}
				slot := span / time.Duration(l.count)
				in.wait(time.Until(began.Add(time.Duration(i)*slot + between(r, 0, slot/4))))
				l.sorts[i%len(l.sorts)](r)
				in.wait(l.calm)
			}
		})
	}
	running.Wait()
}

func (in *injector) wait(d time.Duration) { _ = retry.Pause(in.t.Context(), d) }

func (in *injector) inject(kind, target, victim string, hold time.Duration, harm, heal func()) {
	f := fault{kind: kind, victim: victim, from: time.Now(), staleReads: strings.HasSuffix(kind, " leader")}
	in.t.Logf("%s %s: %s, for %s", clockTime(f.from), kind, target, hold.Round(time.Millisecond))
	harm()
	in.wait(hold)
	heal()
	if victim == everyone {
		if err := in.cluster.awaitRecovery(in.t.Context()); err != nil {
			in.t.Error(err)
		} else {
			in.t.Logf("%s the brokers have recovered", clockTime(time.Now()))
		}
	}
	f.until = time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.done = append(in.done, f)
}

// onLeader aims a fault at the node that leads one of the streams.
func (in *injector) onLeader(kind string, least, most time.Duration, harm, heal func(*node)) injection {
	return func(r *rand.Rand) {
		stream, hold := pick(r, in.cluster.streams()...), between(r, least, most)
		n, err := in.cluster.leader(in.t.Context(), stream, false)
		if err != nil {
			in.t.Errorf("%s: %v", kind, err)
			return
		}
		target := fmt.Sprintf("%s, which leads %s", n.name, stream)
		in.inject(kind, target, everyone, hold, func() { harm(n) }, func() { heal(n) })
	}
}

func (in *injector) natsFaults() []injection {
	sever := func(n *node) { n.routes.sever() }
	delay := func(n *node) { n.routes.delay(400 * time.Millisecond) }
	heal := func(n *node) { n.routes.heal() }
	// An election takes 4 to 9 s, so most of these see a new leader while the old one still believes that it leads.
	return []injection{
		in.onLeader("kill leader", time.Second, 8*time.Second, (*node).kill, (*node).start),
		in.onLeader("freeze leader", 6*time.Second, 11*time.Second, (*node).freeze, (*node).thaw),
		in.onLeader("isolate leader", 6*time.Second, 11*time.Second, sever, heal),
		in.onLeader("delay leader", 2*time.Second, 5*time.Second, delay, heal),
		in.killBrokers,
	}
}

func (in *injector) killBrokers(r *rand.Rand) {
	in.inject("kill every broker", "at once", everyone, between(r, 0, 2*time.Second), in.cluster.kill, in.cluster.start)
}

func (in *injector) embeddedFaults() []injection {
	n := in.cluster.nodes[0]
	return []injection{in.killBrokers, in.killBrokers, in.killBrokers, in.killBrokers, func(r *rand.Rand) {
		in.inject("freeze", n.name, everyone, between(r, lease+time.Second, 2*lease), n.freeze, n.thaw)
	}}
}

func (in *injector) workerFaults() []injection {
	type chooser func(*rand.Rand) (*worker, error)
	anyOf := func(workers fleet) chooser {
		return func(r *rand.Rand) (*worker, error) { return pick(r, workers...), nil }
	}
	timekeeper := func(r *rand.Rand) (*worker, error) { return in.holdingWorker(r, "lease") }
	cleaner := func(r *rand.Rand) (*worker, error) { return in.holdingWorker(r, "cleaner") }
	on := func(kind string, choose chooser, least, most time.Duration, harm, heal func(*worker)) injection {
		return func(r *rand.Rand) {
			w, err := choose(r)
			if err != nil {
				in.t.Errorf("%s: %v", kind, err)
				return
			}
			in.inject(kind, w.name, w.name, between(r, least, most), func() { harm(w) }, func() { heal(w) })
		}
	}
	killAndFreeze := func(role string, choose chooser) []injection {
		return []injection{
			on("kill "+role, choose, 0, 3*time.Second, (*worker).kill, (*worker).start),
			on("freeze "+role, choose, lease+time.Second, 2*lease, (*worker).freeze, (*worker).thaw),
		}
	}
	sorts := slices.Concat(
		killAndFreeze("worker", anyOf(in.fleet)), killAndFreeze("timekeeper", timekeeper), killAndFreeze("cleaner", cleaner))
	if len(in.pullers) > 0 {
		sorts = append(sorts, killAndFreeze("puller", anyOf(in.pullers))...)
	}
	return sorts
}

// holdingWorker returns a worker that holds a lease on some shard. If the nodes hold them all, it returns
// any worker, as the nodes' faults are those of another lane.
func (in *injector) holdingWorker(r *rand.Rand, lease string) (*worker, error) {
	fallback := pick(r, in.fleet...)
	for _, shard := range r.Perm(shards) {
		name, err := in.cluster.holder(in.t.Context(), lease, shard)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(in.fleet, func(w *worker) bool { return w.name == name }); i >= 0 {
			return in.fleet[i], nil
		}
	}
	in.t.Logf("%s the nodes hold every key %q, so the next fault hits a mere worker", clockTime(time.Now()), lease)
	return fallback, nil
}

func (in *injector) uplinkFaults() []injection {
	uplinks := slices.Concat(in.fleet.uplinks(), in.pullers.uplinks(), in.clients)
	on := func(kind string, harm func(proxies, *rand.Rand)) injection {
		return func(r *rand.Rand) {
			u := uplinks[r.IntN(len(uplinks))]
			in.inject(kind, u.owner, u.owner, between(r, time.Second, 6*time.Second), func() { harm(u.proxies, r) }, u.heal)
		}
	}
	return []injection{
		on("cut connection", func(ps proxies, _ *rand.Rand) { ps.each((*faultproxy.Proxy).Cut) }),
		on("refuse connections", func(ps proxies, _ *rand.Rand) { ps.sever() }),
		on("delay connection", func(ps proxies, r *rand.Rand) { ps.delay(between(r, 50*time.Millisecond, 2*time.Second)) }),
		on("swallow answers", func(ps proxies, _ *rand.Rand) { ps.each((*faultproxy.Proxy).SwallowAnswers) }),
		func(r *rand.Rand) {
			// Without answers for a second, it has writes in flight when it hangs up.
			u := in.clients[r.IntN(len(in.clients))]
			in.inject("client hangs up", u.owner, u.owner, time.Second,
				func() { u.each((*faultproxy.Proxy).SwallowAnswers) }, func() { u.reconnect(); u.heal() })
		},
	}
}

func (ps proxies) sever() {
	ps.each((*faultproxy.Proxy).Refuse)
	ps.each((*faultproxy.Proxy).Cut)
}

func (ps proxies) delay(d time.Duration) { ps.each(func(p *faultproxy.Proxy) { p.Delay(d) }) }
func (ps proxies) heal()                 { ps.each((*faultproxy.Proxy).Heal) }
