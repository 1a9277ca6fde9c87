// Package hint is the note "look at this timeline at this time". The log
// decides, so a stale or repeated hint is harmless; only a lost one is not.
package hint

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/unless/unless/action"
)

// Header carries a record's wake times, so that a timekeeper need not read its body.
const Header = "Unless-Wake"

// A message has the lowest format that can hold its hints. Each format adds to the one before.
const (
	plainFormat    = 1
	tenantFormat   = 2
	priorityFormat = 3
)

// ErrUnreadable says that a batch of hints is damaged.
var ErrUnreadable = errors.New("hints cannot be read")

// Hint is one wake of one timeline.
type Hint struct {
	Shard int
	// Name is the timeline's subject after the shard's prefix: the kind, a dot and the key's hash.
	Name string
	// Seq is the record that asked for the wake.
	Seq uint64
	// At is in Unix nanoseconds.
	At int64
	// Tenant is that of the action which is due. It is zero on upkeep.
	Tenant Tenant
	// Priority is that with which it waits for its turn. It is normal on upkeep.
	Priority action.Priority `json:",omitzero"`
	// Upkeep says that the wake needs no handler.
	Upkeep bool
	// Cause is set only on upkeep. [Encode] leaves it out: a message has hints of one cause, named by its queue or in [CauseHeader].
	Cause Cause
}

// Tenant is the hash of a tenant's name, or 0 for none. A hash has a fixed size, and is safe in a subject or a header.
type Tenant uint64

// TenantOf returns the hash of a name.
func TenantOf(name string) Tenant {
	if name == "" {
		return 0
	}
	sum := sha256.Sum256([]byte(name))
	return Tenant(max(binary.BigEndian.Uint64(sum[:]), 1))
}

// String gives the hash as one token of a subject.
func (t Tenant) String() string { return strconv.FormatUint(uint64(t), 16) }

// ParseTenant takes what it cannot read as no tenant.
func ParseTenant(token string) Tenant {
	n, _ := strconv.ParseUint(token, 16, 64)
	return Tenant(n)
}

// ParsePriority takes what it cannot read as normal.
func ParsePriority(name string) action.Priority {
	for _, priority := range [...]action.Priority{action.PriorityHigh, action.PriorityLow} {
		if name == priority.String() {
			return priority
		}
	}
	return action.PriorityNormal
}

// CauseHeader carries the cause of the hints in a message of TIMERS.
const CauseHeader = "Unless-Cause"

// Cause says why upkeep is needed. Each cause has a queue of its own, so that a burst of one holds up no other.
type Cause uint8

// The causes. The first release names none, so all its upkeep is Other, as is finishing an erase.
const (
	Other Cause = iota
	Lease
	Missed
)

// Causes lists every cause.
func Causes() []Cause { return []Cause{Other, Lease, Missed} }

// String gives the cause's name.
func (c Cause) String() string { return [...]string{"upkeep", "lease", "missed"}[c] }

// ParseCause takes an unknown name as [Other].
func ParseCause(name string) Cause {
	for _, cause := range [...]Cause{Lease, Missed} {
		if name == cause.String() {
			return cause
		}
	}
	return Other
}

// upkeepPrefix begins the name of a queue of upkeep. No kind has it in its name.
const upkeepPrefix = "$"

// Queue names the queue of the cause's hints.
func (c Cause) Queue() string { return upkeepPrefix + c.String() }

// CauseOfQueue takes a kind's queue as [Other].
func CauseOfQueue(queue string) Cause {
	if name, ok := strings.CutPrefix(queue, upkeepPrefix); ok {
		return ParseCause(name)
	}
	return Other
}

// Queue names the queue in which the hint waits once it is due: its kind's, or that of its cause of upkeep.
func (h Hint) Queue() string {
	if h.Upkeep {
		return h.Cause.Queue()
	}
	return h.Kind()
}

// Kind returns the kind of the hint's timeline.
func (h Hint) Kind() string {
	kind, _, _ := strings.Cut(h.Name, ".")
	return kind
}

// Wakes are a record's two wake times in Unix nanoseconds, or 0 for none.
type Wakes struct {
	Run, Upkeep int64
	Cause       Cause
	// Tenant and Priority are those of the wake at Run.
	Tenant   Tenant
	Priority action.Priority
}

// NewWakes takes the zero time for none.
func NewWakes(run, upkeep time.Time) Wakes { return Wakes{Run: nanos(run), Upkeep: nanos(upkeep)} }

// latest is a second short of what Unix nanoseconds can hold, in the year 2262.
const latest = math.MaxInt64/int64(time.Second) - 1

func nanos(t time.Time) int64 {
	switch {
	case t.IsZero():
		return 0
	case t.Unix() >= latest:
		return latest * int64(time.Second)
	default:
		return max(t.UnixNano(), 1)
	}
}

// String gives the value of [Header].
func (w Wakes) String() string {
	text := strconv.AppendInt(make([]byte, 0, 40), w.Run, 10)
	text = strconv.AppendInt(append(text, ','), w.Upkeep, 10)
	text = append(text, ',')
	if w.Cause != Other {
		text = append(text, w.Cause.String()...)
	}
	if w.Tenant != 0 || w.Priority != action.PriorityNormal {
		text = append(append(text, ','), w.Tenant.String()...)
	}
	if w.Priority != action.PriorityNormal {
		text = append(append(text, ','), w.Priority.String()...)
	}
	return string(text)
}

// IsFirstRelease reports whether a value of [Header] was written by the first release, which has no third field.
func IsFirstRelease(header string) bool { return strings.Count(header, ",") == 1 }

// ParseWakes reads the value of [Header]. What it cannot read is no wake.
func ParseWakes(header string) (w Wakes) {
	run, rest, _ := strings.Cut(header, ",")
	upkeep, rest, _ := strings.Cut(rest, ",")
	cause, rest, _ := strings.Cut(rest, ",")
	tenant, rest, _ := strings.Cut(rest, ",")
	if tenant != "" {
		w.Tenant = ParseTenant(tenant)
	}
	priority, _, _ := strings.Cut(rest, ",")
	w.Priority = ParsePriority(priority)
	w.Cause = ParseCause(cause)
	w.Run, _ = strconv.ParseInt(run, 10, 64)
	w.Upkeep, _ = strconv.ParseInt(upkeep, 10, 64)
	return w
}

// Encode packs hints into the body of a message.
func Encode(hints []Hint) []byte {
	format := byte(plainFormat)
	if slices.ContainsFunc(hints, func(h Hint) bool { return h.Tenant != 0 }) {
		format = tenantFormat
	}
	if slices.ContainsFunc(hints, func(h Hint) bool { return h.Priority != action.PriorityNormal }) {
		format = priorityFormat
	}
	data := append(make([]byte, 0, 1+56*len(hints)), format)
	for _, h := range hints {
		shardAndType := uint64(h.Shard) << 1
		if h.Upkeep {
			shardAndType |= 1
		}
		for _, number := range [...]uint64{shardAndType, h.Seq, uint64(h.At), uint64(len(h.Name))} {
			data = binary.AppendUvarint(data, number)
		}
		data = append(data, h.Name...)
		if format >= tenantFormat {
			data = binary.BigEndian.AppendUint64(data, uint64(h.Tenant))
		}
		if format >= priorityFormat {
			data = append(data, byte(h.Priority-action.PriorityLow))
		}
	}
	return data
}

// Decode unpacks what [Encode] made, for a namespace with this many shards.
func Decode(data []byte, shards int) ([]Hint, error) {
	if len(data) == 0 || data[0] < plainFormat || data[0] > priorityFormat {
		return nil, ErrUnreadable
	}
	format := data[0]
	var hints []Hint
	for data = data[1:]; len(data) > 0; {
		var numbers [4]uint64
		for i := range numbers {
			number, size := binary.Uvarint(data)
			if size <= 0 {
				return nil, ErrUnreadable
			}
			numbers[i], data = number, data[size:]
		}
		shard, nameBytes := numbers[0]>>1, numbers[3]
		if shard >= uint64(shards) || nameBytes > uint64(len(data)) {
			return nil, ErrUnreadable
		}
		hints = append(hints, Hint{
			Shard: int(shard), Upkeep: numbers[0]&1 == 1, Seq: numbers[1], At: int64(numbers[2]), Name: string(data[:nameBytes]),
		})
		data = data[nameBytes:]
		if format >= tenantFormat {
			if len(data) < 8 {
				return nil, ErrUnreadable
			}
			hints[len(hints)-1].Tenant, data = Tenant(binary.BigEndian.Uint64(data)), data[8:]
		}
		if format >= priorityFormat {
			if len(data) == 0 || data[0] > byte(action.PriorityHigh-action.PriorityLow) {
				return nil, ErrUnreadable
			}
			hints[len(hints)-1].Priority, data = action.PriorityLow+action.Priority(data[0]), data[1:]
		}
	}
	return hints, nil
}
