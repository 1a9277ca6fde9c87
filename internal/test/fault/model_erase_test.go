//go:build fault && linux

package fault

// isAfterErase reports whether a command was issued after the stamp of an erase.
func (k *key) isAfterErase(erase, place int) bool {
	return k.commands[erase].stamped && k.commands[place].stamp.After(k.commands[erase].stamp)
}

// erases reports whether an erase covers an action.
func (k *key) erases(erase, place int) bool {
	return k.sees(erase, place) && !k.isAfterErase(erase, place)
}

func (k *key) erase(s keyState, place int, now window) (results []result) {
	var (
		a                answer
		known, coversAny bool
	)
	for i := range k.commands {
		one := s.actions[i]
		covered := one.state != absent && k.erases(place, i)
		if covered && one.isUnderWay() {
			return []result{{s, answer{outcome: tooLate}}}
		}
		if !covered && one.isUnsettled() {
			a.each[i] = kept
		}
		known = known || one.state != absent || s.cancels[i] != (window{})
		coversAny = coversAny || covered
	}
	// A key that has only a marker or tombstones may give either answer.
	marked := s.forgotten.latest >= now.earliest-int64(retention) || k.mayHaveTombstone(s, now)
	for _, next := range k.afterErase(s, place, now, coversAny) {
		if known || marked {
			results = append(results, result{next, answer{erased, a.each}})
		}
		if !known {
			results = append(results, result{next, answer{notFound, a.each}})
		}
	}
	return results
}

func (k *key) mayHaveTombstone(s keyState, now window) bool {
	for i, c := range k.commands {
		if s.actions[i].tombstone && max(c.due.UnixNano(), k.due(s, i).UnixNano()) >= now.earliest {
			return true
		}
	}
	return false
}

// afterErase returns the states that an erase can leave. One that only repeats a remembered erase changes nothing.
func (k *key) afterErase(s keyState, place int, now window, coversAny bool) (states []keyState) {
	c := k.commands[place]
	if !c.stamped {
		return []keyState{k.wipe(s, place, now)}
	}
	stamp := c.stamp.UnixNano()
	if !coversAny && s.erasedAt.latest >= max(stamp, now.earliest-int64(retention)) {
		states = append(states, s)
	}
	if coversAny || s.erasedAt.earliest < max(stamp, now.latest-int64(retention)) {
		states = append(states, k.wipe(s, place, window{stamp, stamp}))
	}
	return states
}

// wipe forgets all that was not issued after the erase. Another tenant has only history there, or the erase would be refused.
func (k *key) wipe(s keyState, place int, stamp window) keyState {
	for i := range k.commands {
		remembered := s.actions[i].state != absent || s.cancels[i] != (window{})
		if remembered && !k.isAfterErase(place, i) {
			s = k.forget(s, i)
		}
		s.actions[i].tombstone = false
	}
	s.forgotten, s.erasedAt = s.forgotten.orLater(stamp), s.erasedAt.orLater(stamp)
	return s
}
