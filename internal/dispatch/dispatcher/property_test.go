package dispatcher

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/clock"
	"github.com/unless/unless/internal/timers/hint"
)

// backlog names the hints of one tenant and priority.
type backlog struct {
	tenant   hint.Tenant
	priority action.Priority
}

func backlogOf(h hint.Hint) backlog { return backlog{h.Tenant, h.Priority} }

// model plays DUE and the workers for one queue, and checks every turn and every purge.
type model struct {
	t      *testing.T
	random *rand.Rand
	run    *run
	queue  *queue
	now    int64

	// stream has each message's hints. Its index is the sequence.
	stream [][]hint.Hint
	// left has each backlog's hints that are neither done nor granted, oldest first.
	left map[backlog][]uint64
	out  []*grant
	done map[uint64]bool
	// notBefore is the earliest time of each tenant's next turn.
	notBefore map[hint.Tenant]int64
	// passedBy has the tenants that had a turn while the first one was in line for its own.
	passedBy   map[backlog]map[backlog]bool
	hints      uint64
	priorities []action.Priority
	// inOrder counts the turns that went to the higher of several priorities, since one last went to a lower.
	inOrder int
}

func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: 1, stream: make([][]hint.Hint, 1),
		left: map[backlog][]uint64{}, done: map[uint64]bool{},
		notBefore: map[hint.Tenant]int64{}, passedBy: map[backlog]map[backlog]bool{},
	}
	m.run = &run{queues: map[string]*queue{}, grants: map[uint64]*grant{}, stirred: map[*queue]struct{}{}, room: 1 + m.random.IntN(12)}
	m.priorities = []action.Priority{action.PriorityNormal}
	if seed%2 == 1 {
		m.priorities = append(m.priorities, action.PriorityHigh, action.PriorityLow)
	}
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

func (m *model) anyPriority() action.Priority { return m.priorities[m.random.IntN(len(m.priorities))] }

func (m *model) publish() {
	to := backlog{hint.Tenant(m.random.IntN(6)), m.anyPriority()}
	var hints []hint.Hint
	for range 1 + m.random.IntN(5) {
		m.hints++
		hints = append(hints, hint.Hint{Tenant: to.tenant, Priority: to.priority, Seq: m.hints})
		m.left[to] = append(m.left[to], m.hints)
	}
	m.stream = append(m.stream, hints)
}

func (m *model) read() {
	l := m.queue.level(m.anyPriority())
	for seq := l.reader.next; seq < uint64(len(m.stream)) && !l.full(); seq++ {
		l.reader.next++
		if first := m.stream[seq][0]; first.Priority == l.priority {
			l.add(first.Tenant, seq, m.now, func() []hint.Hint { return m.stream[seq] })
			return
		}
	}
}

func (m *model) load() {
	l := m.queue.level(m.anyPriority())
	if len(l.toLoad) == 0 {
		return
	}
	t := l.toLoad[0]
	l.toLoad = l.toLoad[1:]
	for seq := t.next.seq; seq < uint64(len(m.stream)); seq++ {
		isOwn := backlogOf(m.stream[seq][0]) == backlog{t.id, l.priority}
		if isOwn && !l.refill(t, seq, func() []hint.Hint { return m.stream[seq] }) {
			break
		}
	}
	l.loaded(t, m.now)
}

// grant lets a worker with one free slot take a turn.
func (m *model) grant() {
	q, w := m.queue, &worker{heardAt: time.Now()}
	q.wake(m.now)
	var ready []backlog
	var reading []action.Priority
	for _, l := range q.levels {
		l.hasTurn(m.now) // A look at the line may begin a read.
		for id, t := range l.tenants {
			if l.mayStart(t, m.now) {
				ready = append(ready, backlog{id, l.priority})
			}
			if !t.inLine || !l.mayStart(t, m.now) {
				delete(m.passedBy, backlog{id, l.priority})
			}
		}
		if len(l.toLoad) > 0 {
			reading = append(reading, l.priority)
		}
	}
	hadRoom, before := q.hasRoom(), m.run.lastID
	q.seats = map[*worker]*seat{w: {worker: w, free: 1}}
	m.run.grant(q, m.now)
	if m.run.lastID == before {
		mayWaitForRead := len(reading) > 0 && len(m.priorities) > 1
		if hadRoom && len(ready) > 0 && !mayWaitForRead {
			m.t.Fatalf("no turn was given, though %v could use one", ready)
		}
		return
	}
	g := m.run.grants[m.run.lastID]
	m.out = append(m.out, g)
	m.checkTurn(g)
	m.checkFairness(backlogOf(g.Hint), ready)
	m.checkPrecedence(g.Priority, ready, reading)
}

func (m *model) checkPrecedence(served action.Priority, ready []backlog, waiting []action.Priority) {
	for _, b := range ready {
		waiting = append(waiting, b.priority)
	}
	switch {
	case served < slices.Max(waiting):
		if m.inOrder != 19 {
			m.t.Fatalf("%s went ahead of %s after %d turns", served, slices.Max(waiting), m.inOrder)
		}
		m.inOrder = 0
	case served > slices.Min(waiting):
		m.inOrder++
		if m.inOrder > 19 {
			m.t.Fatalf("%s starves", slices.Min(waiting))
		}
	}
}

func (m *model) checkTurn(g *grant) {
	left, limits := m.left[backlogOf(g.Hint)], m.queue.limits
	if len(left) == 0 || left[0] != g.Seq {
		m.t.Fatalf("tenant %d got hint %d, while it has %v left", g.Tenant, g.Seq, left)
	}
	m.left[backlogOf(g.Hint)] = left[1:]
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

func (m *model) checkFairness(served backlog, ready []backlog) {
	delete(m.passedBy, served)
	for _, id := range ready {
		if id == served || id.priority != served.priority {
			continue
		}
		if m.passedBy[id][served] {
			m.t.Fatalf("%v had two turns while %v waited for one", served, id)
		}
		if m.passedBy[id] == nil {
			m.passedBy[id] = map[backlog]bool{}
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
		m.left[backlogOf(g.Hint)] = append(m.left[backlogOf(g.Hint)], g.Seq)
		slices.Sort(m.left[backlogOf(g.Hint)])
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
	var plan []removal
	for _, l := range m.queue.levels {
		plan = append(plan, l.planPurge(purgesPerRound)...)
	}
	for _, one := range plan {
		for _, hints := range m.stream[:one.through+1] {
			for _, h := range hints {
				if !m.done[h.Seq] && h.Priority == one.Priority && (!one.ofTenant || one.tenant == h.Tenant) {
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
			for range 100 {
				m.read()
			}
			m.now += int64(time.Second)
			m.grant()
			m.purge()
			for _, l := range m.queue.levels {
				if len(l.tenants)+l.unserved+l.loading+m.queue.active != 0 || l.purged.head != uint64(len(m.stream)-1) {
					t.Fatalf("%d tenants, %d unserved, %d loading and %d active are left, and the purge is at %d of %d",
						len(l.tenants), l.unserved, l.loading, m.queue.active, l.purged.head, len(m.stream)-1)
				}
			}
		})
	}
}

type modelClock struct {
	clock.Clock
	model *model
}

func (c modelClock) Now() time.Time { return time.Unix(0, c.model.now) }
