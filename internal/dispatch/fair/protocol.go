package fair

import (
	"time"

	"github.com/unless/unless/internal/timers/hint"
)

const (
	// reportEvery is how often a worker lists the grants that it holds.
	reportEvery = time.Second
	// grantLapse is how long the dispatcher keeps a grant that it has not heard of. It is at least
	// a second longer than grantTrust, for which a worker takes a grant to be its own after the report that the dispatcher answered.
	grantLapse = 5 * time.Second
	grantTrust = 4 * time.Second
)

// Limits are those of a kind that the dispatcher holds to. Zero means no limit.
type Limits struct {
	FleetConcurrency, TenantConcurrency int
	// TenantInterval is the least time between one tenant's starts.
	TenantInterval time.Duration
	// KindInterval is that between any two starts. The workers wait for it themselves, and the dispatcher only grants no further ahead than they need.
	KindInterval time.Duration
}

// CountsPlaces reports whether there is a limit on the handlers that run at once.
func (l Limits) CountsPlaces() bool { return l.FleetConcurrency > 0 || l.TenantConcurrency > 0 }

// Grant lets one worker deal with one hint.
type Grant struct {
	ID   uint64    `json:"id"`
	Hint hint.Hint `json:"hint"`
}

// report is what a worker tells the dispatcher. Its lists have the ids of grants.
type report struct {
	// Worker is the subject on which it takes grants. Sent is by its own monotonic clock.
	Worker string        `json:"worker"`
	Sent   time.Duration `json:"sent"`
	// Free counts its free slots, after it has received the grant that Received names.
	Free     int    `json:"free"`
	Received uint64 `json:"received,omitempty"`

	// Admitted have had their turn under the kind's rates, and Started under the tenant's.
	Admitted []uint64 `json:"admitted,omitempty"`
	Started  []start  `json:"started,omitempty"`
	Holds    []hold   `json:"holds,omitempty"`
	// Done are over. Returned are to be granted again.
	Done     []uint64 `json:"done,omitempty"`
	Returned []uint64 `json:"returned,omitempty"`
	Held     []uint64 `json:"held,omitempty"`
	// HandedOver run in workers that pull. Each keeps its place until any process reports it done, or its lease lapses.
	HandedOver []uint64 `json:"handed_over,omitempty"`
	// Gone says that the worker has stopped, and holds nothing.
	Gone bool `json:"gone,omitempty"`
}

// start has the time of a start in Unix nanoseconds, or 0 if there will be none.
type start struct {
	ID uint64 `json:"id"`
	At int64  `json:"at"`
}

type hold struct {
	Tenant hint.Tenant `json:"tenant"`
	Until  int64       `json:"until"`
}

// notice is what the dispatcher tells a worker.
type notice struct {
	// Answers is the Sent of the worker's latest report.
	Answers time.Duration `json:"answers"`
	Grants  []Grant       `json:"grants,omitempty"`
	// Kept has those of the report's Held that are still the worker's.
	Kept []uint64 `json:"kept,omitempty"`
	// Recalled are to be returned unless they have started, because their tenants are now held back.
	Recalled []uint64 `json:"recalled,omitempty"`
}

// restAnswer answers a report that is sent as a request, which only tests on fake time do.
type restAnswer struct {
	Resting bool `json:"resting"`
	// Until is when a tenant's wait next ends, in Unix nanoseconds, or 0.
	Until int64 `json:"until"`
	// Granted counts the worker's grants.
	Granted int `json:"granted"`
	// Scanned is how far DUE has been read. Full says that no more is read for now.
	Scanned uint64 `json:"scanned"`
	Full    bool   `json:"full"`
}
