package projections

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A rate looks back over rateWindow, or over fewestSeconds busy seconds if those take longer.
	rateWindow    = 10 * time.Second
	fewestSeconds = 3
	keptSeconds   = 16
	// A gap that is breakFactor times as long as those since is a break: a pause, an outage or a quiet spell.
	breakFactor = 2.5
	// A rate is 0 after a silence that would be a break, within these bounds.
	shortestSilence = 5 * time.Second
	longestSilence  = time.Minute
)

// busySecond counts what happened in one second of the clock, from first on.
type busySecond struct {
	first time.Time
	count int
}

// meter has the last seconds in which something happened, newest first. It goes
// by the times in the log, so that a rebuild gives the same rate.
type meter []busySecond

func (m *meter) add(at time.Time) {
	i, found := slices.BinarySearchFunc(*m, at.Unix(), func(s busySecond, second int64) int { return cmp.Compare(second, s.first.Unix()) })
	if !found {
		*m = slices.Insert(*m, i, busySecond{first: at})
	}
	s := &(*m)[i]
	if s.count++; at.Before(s.first) {
		s.first = at
	}
	*m = (*m)[:min(len(*m), keptSeconds)]
}

// last returns about when the newest thing happened, or the zero time.
func (m meter) last() time.Time {
	if len(m) == 0 {
		return time.Time{}
	}
	return m[0].first
}

// recent returns the seconds that tell the present rate: those since the last break and,
// once there are two of them, those since a backlog began. It is empty if the activity has stopped.
func (m meter) recent(now, backlogSince time.Time) meter {
	if len(m) == 0 {
		return nil
	}
	n, longestGap := 1, time.Second
	for ; n < len(m); n++ {
		gap := m[n-1].first.Sub(m[n].first)
		isBreak := gap.Seconds() > breakFactor*longestGap.Seconds()
		if gap > longestSilence || n >= 2 && m[n].first.Before(backlogSince) || n >= fewestSeconds && (isBreak || now.Sub(m[n].first) > rateWindow) {
			break
		}
		longestGap = max(longestGap, gap)
	}
	if now.Sub(m.last()) > min(max(time.Duration(breakFactor*float64(longestGap)), shortestSilence), longestSilence) {
		return nil
	}
	return m[:n]
}

// from leaves out the seconds that were over by a time.
func (m meter) from(t time.Time) meter {
	if i := slices.IndexFunc(m, func(s busySecond) bool { return s.first.Unix() < t.Unix() }); i >= 0 {
		return m[:i]
	}
	return m
}

func (m meter) total() (count int) {
	for _, s := range m {
		count += s.count
	}
	return count
}

// perSecond measures from the oldest second to the start of the newest, which may be incomplete.
// It falls once the next is late.
func (m meter) perSecond(now time.Time) float64 {
	if len(m) == 0 {
		return 0
	}
	began := m[len(m)-1].first
	rate := float64(m.total()) / max(now.Sub(began), time.Second).Seconds()
	if span := m.last().Sub(began); span >= time.Second/2 {
		rate = min(rate, float64(m[1:].total())/span.Seconds())
	}
	return rate
}

// steadyPerSecond is perSecond with the busiest second cut down to the next busiest.
// A batch that fell due at one instant is in the backlog, and says nothing of what is to come.
func (m meter) steadyPerSecond(now time.Time) float64 {
	if len(m) < 2 {
		return 0
	}
	m = slices.Clone(m)
	counts := make([]int, len(m))
	for i, s := range m {
		counts[i] = s.count
	}
	slices.Sort(counts)
	for i := range m {
		m[i].count = min(m[i].count, counts[len(counts)-2])
	}
	return m.perSecond(now)
}
