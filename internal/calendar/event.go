package calendar

import (
	"sort"
	"strings"
)

// event is the times of an rrule: those of its RRULE up to end, with its exceptions.
type event struct {
	zone zone
	// rule is nil if there is no RRULE.
	rule       *zoned
	end        int64
	exceptions []exception
}

// exception is a range of instants in which the rule does not count. One that fires is a single instant.
type exception struct {
	from, to int64
	fires    bool
}

func loadEvent(text string, in zone) (*event, error) {
	kept := events
	if strings.Contains(strings.ToUpper(text), "SECONDLY") {
		kept = largeEvents
	}
	return kept.get(in.String()+"\n"+text, func(string) (*event, error) { return parseEvent(text, in) })
}

func (e *event) next(from, to int64) (int64, bool) {
	instant, passed := e.advance(from, to, 1)
	return instant, passed == 1
}

func (e *event) advance(from, to int64, n int) (last int64, passed int) {
	followRule := func(through int64) {
		if e.rule == nil {
			return
		}
		if instant, more := e.rule.advance(from, min(through, e.end), n-passed); more > 0 {
			last, passed = instant, passed+more
		}
	}
	first := sort.Search(len(e.exceptions), func(i int) bool { return e.exceptions[i].to >= from })
	for _, x := range e.exceptions[first:] {
		if x.from > to || passed == n {
			break
		}
		followRule(x.from - 1)
		if x.fires && passed < n {
			last, passed = x.from, passed+1
		}
		from = x.to + 1
	}
	followRule(to)
	return last, passed
}

func (e *event) previous(from, to int64) (int64, bool) {
	byRule := func(low int64) (int64, bool) {
		if e.rule == nil {
			return 0, false
		}
		return e.rule.previous(low, min(to, e.end))
	}
	begun := sort.Search(len(e.exceptions), func(i int) bool { return e.exceptions[i].from > to })
	for i := begun - 1; i >= 0 && e.exceptions[i].to >= from; i-- {
		x := e.exceptions[i]
		if instant, ok := byRule(x.to + 1); ok {
			return instant, true
		}
		if x.fires {
			return x.from, true
		}
		to = x.from - 1
	}
	return byRule(from)
}
