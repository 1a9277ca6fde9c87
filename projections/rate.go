package projections

import "time"

const rateSeconds = 60

// startRate counts the starts of the last minute, by the times in the log,
// so that a rebuild gives the same rate.
type startRate [rateSeconds]struct {
	second int64
	count  int
	first  time.Time
}

func (r *startRate) add(at time.Time) {
	second := max(at.Unix(), 0)
	slot := &r[second%rateSeconds]
	if second < slot.second {
		return
	}
	if second > slot.second {
		slot.second, slot.count = second, 0
	}
	if slot.count++; slot.count == 1 || at.Before(slot.first) {
		slot.first = at
	}
}

// perSecond measures from the first start, so that it is right early in a burst too.
func (r *startRate) perSecond(now time.Time) float64 {
	count, span := 0, time.Second
	for _, slot := range r {
		if slot.count > 0 && slot.second > now.Unix()-rateSeconds {
			count, span = count+slot.count, max(span, now.Sub(slot.first))
		}
	}
	return float64(count) / span.Seconds()
}
