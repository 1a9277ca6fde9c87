package dispatcher

import "github.com/unless/unless/action"

// lowerShare says that one turn in so many goes to a lower priority that is waiting.
const lowerShare = 20

// precedence decides which priority gets the next turn, within a queue or among those that share a rate.
type precedence struct {
	// passed counts the turns at which a lower priority was passed over, since one last went ahead of a higher.
	passed int
	// lowIsNext makes normal and low take those turns by turns, while both wait behind high.
	lowIsNext bool
}

// contest has the level that is next of each priority, or nil.
type contest struct{ high, normal, low *level }

// enter adds a level that wants a turn. Of two with one priority, that which has waited longer is next.
func (c *contest) enter(l *level) {
	next := &c.normal
	switch l.priority {
	case action.PriorityHigh:
		next = &c.high
	case action.PriorityLow:
		next = &c.low
	default:
	}
	if *next == nil || l.lastGrant < (*next).lastGrant {
		*next = l
	}
}

// choose returns the level that gets the turn, if any, and the precedence once it has had it.
func (p precedence) choose(c contest) (*level, precedence) {
	ranked := make([]*level, 0, 3)
	for _, l := range [...]*level{c.high, c.normal, c.low} {
		if l != nil {
			ranked = append(ranked, l)
		}
	}
	switch {
	case len(ranked) == 0:
		return nil, p
	case len(ranked) == 1:
		return ranked[0], p
	case p.passed < lowerShare-1:
		p.passed++
		return ranked[0], p
	case len(ranked) == 2:
		p.passed = 0
		return ranked[1], p
	case p.lowIsNext:
		return c.low, precedence{}
	}
	return c.normal, precedence{lowIsNext: true}
}
