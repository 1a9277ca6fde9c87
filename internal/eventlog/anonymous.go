package eventlog

import (
	"strings"

	"github.com/unless/unless/internal/rules"
)

// An erase of an unknown key must leave a marker, as a schedule may be on its way. But it must not put the key on disk, since
// people erase what they want gone. So such a record is anonymous: it has the hash from its subject in place of the key, and no
// tail gives it out. The same goes for a key of which only tombstones are left.

func (at Address) hash() string {
	_, hash, _ := strings.Cut(at.name, ".")
	return hash
}

// IsAnonymous reports whether the record is stored without its key.
func (r *Record) IsAnonymous() bool { return r.Timeline.Hash != "" }

// learnKey gives an anonymous record the key by which it was found.
func (r *Record) learnKey(key string) {
	if r.Timeline.Anonymous() {
		r.Timeline.Key = key
	}
}

// planAnonymity decides whether a new record is stored without its key.
func (r *Record) planAnonymity(last *Record) {
	erasesUnknown := last.Seq == 0 && r.IsEraseMarker()
	onlyTombstones := len(r.Timeline.Tombstones) > 0 && len(r.Events) == 0
	r.Timeline.Hash = ""
	if r.Timeline.Vacant() && (last.IsAnonymous() || erasesUnknown || onlyTombstones) {
		_, r.Timeline.Hash, _ = strings.Cut(last.Name(), ".")
	}
}

// storedState returns the timeline as it is written.
func (r *Record) storedState() rules.Timeline {
	state := r.Timeline
	if r.IsAnonymous() {
		state.Key = ""
	}
	return state
}

// Name tells a record's timeline from all others.
func (r Record) Name() string {
	if r.IsAnonymous() {
		return r.Timeline.Kind + "." + r.Timeline.Hash
	}
	return nameOf(r.Timeline.Kind, keySum(r.Timeline.Kind, r.Timeline.Key))
}
