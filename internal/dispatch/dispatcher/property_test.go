package dispatcher

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/timers/hint"
)

// model plays DUE and the workers for one queue, and checks every turn and every purge.
type model struct {
	t      *testing.T
	random *rand.Rand
	run    *run
	queue  *queue
	now    int64

	// stream has each message's hints. Its index is the sequence.
	stream [][]hint.Hint
	// left has each tenant's hints that are neither done nor granted, oldest first.
	left map[hint.Tenant][]uint64
	out  []*grant
	done map[uint64]bool
	// notBefore is the earliest time of each tenant's next turn.
	notBefore map[hint.Tenant]int64
	// passedBy has the tenants that had a turn while the first one was in line for its own.
	passedBy map[hint.Tenant]map[hint.Tenant]bool
	hints    uint64
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: 1, stream: make([][]hint.Hint, 1),
		left: map[hint.Tenant][]uint64{}, done: map[uint64]bool{},
		notBefore: map[hint.Tenant]int64{}, passedBy: map[hint.Tenant]map[hint.Tenant]bool{},
	}
	m.run = &run{queues: map[string]*queue{}, grants: map[uint64]*grant{}, stirred: map[*queue]struct{}{}, room: 1 + m.random.IntN(12)}
	m.run.Clock = modelClock{model: m}
	m.queue = m.run.queue("k")
	m.queue.places.loaded = true
	m.queue.setLimits(Limits{
		FleetConcurrency:  m.random.IntN(5),
		TenantConcurrency: m.random.IntN(3),
		TenantInterval:    time.Duration(m.random.IntN(2)) * 10 * time.Millisecond,
	}, m.now)
	return m
}

func (m *model) publish() {
	tenant := hint.Tenant(m.random.IntN(6))
	var hints []hint.Hint
	for range 1 + m.random.IntN(5) {
		m.hints++
		hints = append(hints, hint.Hint{Tenant: tenant, Seq: m.hints})
		m.left[tenant] = append(m.left[tenant], m.hints)
	}
	m.stream = append(m.stream, hints)
}

func (m *model) read() {
	q := m.queue
	if seq := q.reader.next; seq < uint64(len(m.stream)) && !q.full() {
		q.reader.next++
		q.add(m.stream[seq][0].Tenant, seq, m.now, func() []hint.Hint { return m.stream[seq] })
	}
}

func (m *model) load() {
	q := m.queue
	if len(q.toLoad) == 0 {
		return
	}
	t := q.toLoad[0]
	q.toLoad = q.toLoad[1:]
	for seq := t.next.seq; seq < uint64(len(m.stream)); seq++ {
		if m.stream[seq][0].Tenant == t.id && !q.refill(t, seq, func() []hint.Hint { return m.stream[seq] }) {
			break
		}
	}
	t.loading = false
	q.review(t, m.now)
}

// grant lets a worker with one free slot take a turn.
func (m *model) grant() {
	q, w := m.queue, &worker{heardAt: time.Now()}
	q.wake(m.now)
	var ready []hint.Tenant
	for id, t := range q.tenants {
		if t.inLine && q.mayStart(t, m.now) {
			ready = append(ready, id)
		} else {
			delete(m.passedBy, id)
		}
	}
	hadRoom, before := q.hasRoom(), m.run.lastID
	q.seats = map[*worker]*seat{w: {worker: w, free: 1}}
	m.run.grant(q, m.now)
	if m.run.lastID == before {
		if hadRoom && len(ready) > 0 {
			m.t.Fatalf("no turn was given, though the tenants %v could use one", ready)
		}
		return
	}
	g := m.run.grants[m.run.lastID]
	m.out = append(m.out, g)
	m.checkTurn(g)
	m.checkFairness(g.Tenant, ready)
}

func (m *model) checkTurn(g *grant) {
	left, limits := m.left[g.Tenant], m.queue.limits
	if len(left) == 0 || left[0] != g.Seq {
		m.t.Fatalf("tenant %d got hint %d, while it has %v left", g.Tenant, g.Seq, left)
	}
	m.left[g.Tenant] = left[1:]
	if m.now < m.notBefore[g.Tenant] {
		m.t.Fatalf("tenant %d got a turn %d ns early", g.Tenant, m.notBefore[g.Tenant]-m.now)
	}
	all, own := 0, 0
	for _, other := range m.out {
		if !other.released {
			all++
		}
		if !other.released && other.Tenant == g.Tenant {
			own++
		}
	}
	if limits.FleetConcurrency > 0 && all > limits.FleetConcurrency || limits.TenantConcurrency > 0 && own > limits.TenantConcurrency {
		m.t.Fatalf("%d run, %d of them for tenant %d, under %+v", all, own, g.Tenant, limits)
	}
}

func (m *model) checkFairness(served hint.Tenant, ready []hint.Tenant) {
	delete(m.passedBy, served)
	for _, id := range ready {
		if id == served {
			continue
		}
		if m.passedBy[id][served] {
			m.t.Fatalf("tenant %d had two turns while tenant %d waited for one", served, id)
		}
		if m.passedBy[id] == nil {
			m.passedBy[id] = map[hint.Tenant]bool{}
		}
		m.passedBy[id][served] = true
	}
}

func (m *model) report(what noteType) {
	if len(m.out) == 0 {
		return
	}
	i := m.random.IntN(len(m.out))
	g := m.out[i]
	if interval := int64(m.queue.limits.TenantInterval); what == noteStarted && !g.started {
		m.notBefore[g.Tenant] = max(m.notBefore[g.Tenant], m.now+interval-interval/toleranceShare)
	}
	m.run.hearNotes(nil, []note{{Type: what, Grant: g.id, At: m.now}})
	if what == noteDone {
		m.done[g.Seq] = true
	}
	if what == noteReturned {
		m.left[g.Tenant] = append(m.left[g.Tenant], g.Seq)
		slices.Sort(m.left[g.Tenant])
	}
	if what == noteDone || what == noteReturned {
		m.out = slices.Delete(m.out, i, i+1)
	}
}

func (m *model) makeWait() {
	tenant, until := hint.Tenant(m.random.IntN(6)), m.now+m.random.Int64N(int64(30*time.Millisecond))
	m.queue.makeWait(tenant, until, m.now)
	m.notBefore[tenant] = max(m.notBefore[tenant], until)
}

func (m *model) purge() {
	for _, one := range m.queue.planPurge(purgesPerRound) {
		for _, hints := range m.stream[:one.through+1] {
			for _, h := range hints {
				if !m.done[h.Seq] && (!one.ofTenant || one.tenant == h.Tenant) {
					m.t.Fatalf("%+v would remove hint %d, which is not done", one, h.Seq)
				}
			}
		}
	}
}

func (m *model) passTime() { m.now += m.random.Int64N(int64(5 * time.Millisecond)) }

func TestTheRotationIsFairKeepsToItsLimitsAndLosesNoHint(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			m := newModel(t, seed)
			report := func(what noteType) func() { return func() { m.report(what) } }
			toTheEnd := []func(){m.read, m.load, m.grant, m.grant, m.grant, report(noteStarted), report(noteDone), m.purge, m.passTime}
			steps := slices.Concat(toTheEnd, []func(){m.publish, m.makeWait, report(noteReturned), report(noteSetAside)})
			for range 500 {
				steps[m.random.IntN(len(steps))]()
			}
			for i := 0; uint64(len(m.done)) < m.hints; i++ {
				if i > 100_000 {
					t.Fatalf("%d of %d hints are done, and these are left: %v", len(m.done), m.hints, m.left)
				}
				toTheEnd[m.random.IntN(len(toTheEnd))]()
			}
			m.now += int64(time.Second)
			m.grant()
			m.purge()
			if q := m.queue; len(q.tenants) > 0 || q.unserved != 0 || q.active != 0 || q.purged.head != uint64(len(m.stream)-1) {
				t.Fatalf("%d tenants, %d unserved and %d active are left, and the purge is at %d of %d",
					len(q.tenants), q.unserved, q.active, q.purged.head, len(m.stream)-1)
			}
		})
	}
}

type modelClock struct {
	clock.Clock
	model *model
}

func (c modelClock) Now() time.Time { return time.Unix(0, c.model.now) }
