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
	fleet   fleet
	clients []uplink

	mu   sync.Mutex
	done []fault
}

// lane is a group of faults with the same sort of target. Each injects, waits and heals.
type lane []func(*rand.Rand)

// lanes shares out the faults. An embedded broker has no workers beside it.
func (in *injector) lanes(faults int) ([]lane, []int) {
	if len(in.fleet) == 0 {
		return []lane{in.embeddedLane(), in.uplinkLane()}, []int{faults / 3, faults - faults/3}
	}
	inCluster, inWorkers := faults/4, faults*2/5
	return []lane{in.clusterLane(), in.workerLane(), in.uplinkLane()}, []int{inCluster, inWorkers, faults - inCluster - inWorkers}
}

func (in *injector) run(seed uint64, faults int, span time.Duration) {
	all, counts := in.lanes(faults)
	began := time.Now().Add(calmStart)
	var lanes sync.WaitGroup
	for number, kinds := range all {
		lanes.Go(func() {
			r := rand.New(rand.NewPCG(^seed, uint64(number)))
			for i := 0; i < counts[number] && !in.t.Failed(); i++ {
				// Every kind has its turn before any has another.
				if i%len(kinds) == 0 {
					r.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
				}
				slot := span / time.Duration(counts[number])
				in.wait(time.Until(began.Add(time.Duration(i)*slot + between(r, 0, slot/4))))
				kinds[i%len(kinds)](r)
			}
		})
	}
	lanes.Wait()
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
			in.t.Logf("%s every stream has a leader", clockTime(time.Now()))
		}
	}
	f.until = time.Now()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.done = append(in.done, f)
}

func (in *injector) clusterLane() lane {
	onLeader := func(kind string, least, most time.Duration, harm, heal func(*node)) func(*rand.Rand) {
		return func(r *rand.Rand) {
			streams := in.cluster.streams()
			stream, hold := streams[r.IntN(len(streams))], between(r, least, most)
			n, err := in.cluster.leader(in.t.Context(), stream, false)
			if err != nil {
				in.t.Errorf("%s: %v", kind, err)
				return
			}
			in.inject(kind, fmt.Sprintf("%s, which leads %s", n.name, stream), everyone, hold, func() { harm(n) }, func() { heal(n) })
		}
	}
	healRoutes := func(n *node) { n.routes.heal() }
	// An election takes 4 to 9 s, so most of these see a new leader while the old one still believes that it leads.
	return lane{
		onLeader("kill leader", time.Second, 8*time.Second, (*node).kill, (*node).start),
		onLeader("freeze leader", 6*time.Second, 11*time.Second, (*node).freeze, (*node).thaw),
		onLeader("isolate leader", 6*time.Second, 11*time.Second, func(n *node) { n.routes.sever() }, healRoutes),
		onLeader("delay leader", 2*time.Second, 5*time.Second, func(n *node) { n.routes.delay(400 * time.Millisecond) }, healRoutes),
		in.killBrokers,
	}
}

func (in *injector) killBrokers(r *rand.Rand) {
	in.inject("kill every broker", "at once", everyone, between(r, 0, 2*time.Second), in.cluster.kill, in.cluster.start)
}

func (in *injector) embeddedLane() lane {
	n := in.cluster.nodes[0]
	return lane{in.killBrokers, in.killBrokers, in.killBrokers, in.killBrokers, func(r *rand.Rand) {
		in.inject("freeze", n.name, everyone, between(r, lease+time.Second, 2*lease), n.freeze, n.thaw)
	}}
}

func (in *injector) workerLane() lane {
	anyWorker := func(r *rand.Rand) (*worker, error) { return in.fleet[r.IntN(len(in.fleet))], nil }
	holder := func(lease string) func(*rand.Rand) (*worker, error) {
		return func(r *rand.Rand) (*worker, error) {
			name, err := in.cluster.holder(in.t.Context(), lease, r.IntN(shards))
			if err != nil {
				return nil, err
			}
			return in.fleet[slices.IndexFunc(in.fleet, func(w *worker) bool { return w.name == name })], nil
		}
	}
	timekeeper, cleaner := holder("lease"), holder("cleaner")
	on := func(kind string, choose func(*rand.Rand) (*worker, error), least, most time.Duration, harm, heal func(*worker)) func(*rand.Rand) {
		return func(r *rand.Rand) {
			w, err := choose(r)
			if err != nil {
				in.t.Errorf("%s: %v", kind, err)
				return
			}
			in.inject(kind, w.name, w.name, between(r, least, most), func() { harm(w) }, func() { heal(w) })
		}
	}
	return lane{
		on("kill worker", anyWorker, 0, 3*time.Second, (*worker).kill, (*worker).start),
		on("kill timekeeper", timekeeper, 0, 3*time.Second, (*worker).kill, (*worker).start),
		on("kill cleaner", cleaner, 0, 3*time.Second, (*worker).kill, (*worker).start),
		on("freeze cleaner", cleaner, lease+time.Second, 2*lease, (*worker).freeze, (*worker).thaw),
		on("freeze worker", anyWorker, lease+time.Second, 2*lease, (*worker).freeze, (*worker).thaw),
		on("freeze timekeeper", timekeeper, lease+time.Second, 2*lease, (*worker).freeze, (*worker).thaw),
	}
}

func (in *injector) uplinkLane() lane {
	uplinks := append(in.fleet.uplinks(), in.clients...)
	on := func(kind string, harm func(proxies, *rand.Rand)) func(*rand.Rand) {
		return func(r *rand.Rand) {
			u := uplinks[r.IntN(len(uplinks))]
			in.inject(kind, u.owner, u.owner, between(r, time.Second, 6*time.Second), func() { harm(u.proxies, r) }, u.heal)
		}
	}
	return lane{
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
