package crash

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/internal/test/testkit"
)

// A plain subscription overhears what is sent to a stream or to the broker's API, while the broker is still at work on it.
const (
	// While a test gives no command, each record of the kind is a carry.
	recordSubjects = "unless.default.log.0." + kindName + ".*"
	floorSubject   = "unless.default.log.0.$log.floor"
	purgeSubject   = "$JS.API.STREAM.PURGE." + logStream
	deleteSubject  = "$JS.API.STREAM.MSG.DELETE." + logStream
)

// moment is a point in a node's work: a delay after the nth message on a subject.
type moment struct {
	name, subject string
	nth           int
	delay         time.Duration
}

// at strikes at the moment, and closes the channel when it has.
func (c *client) at(m moment, strike func()) <-chan struct{} {
	c.t.Helper()
	struck, seen := make(chan struct{}), 0
	testkit.Must(c.js.Conn().Subscribe(m.subject, func(*nats.Msg) {
		if seen++; seen == m.nth {
			time.Sleep(m.delay)
			strike()
			close(struck)
		}
	}))(c.t)
	testkit.Check(c.t, c.js.Conn().Flush())
	return struck
}
