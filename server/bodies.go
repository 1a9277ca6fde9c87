package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/unless/unless/internal/broker/retry"
)

const (
	// maxBodiesBytes bounds the bodies of all requests together.
	maxBodiesBytes = 64 << 20
	// freeBodyBytes of each body need no room, so most requests never wait. A request's header may be larger than that.
	freeBodyBytes = 16 << 10
	bodyChunk     = 32 << 10
	// slowAfter is how long a request may keep its room while it waits for its client, if others need that room.
	slowAfter = time.Second
	roomLook  = 20 * time.Millisecond
)

var errNoRoom = errors.New("no room for the body")

// bodyRoom bounds the memory of request bodies.
//
// A body takes room as its bytes come, so a sender holds none by a mere Content-Length. When the room is full, the
// slow request that has held the most for the longest must give way. A body that arrives within slowAfter is never
// slow, and neither is a command that is being carried out. So slow senders can cost only each other their requests.
type bodyRoom struct {
	mu          sync.Mutex
	limit, used int
	// yielding has the requests that can give way, and none of them is slow before noneSlowUntil.
	yielding      map[*bodyShare]struct{}
	noneSlowUntil time.Time
}

func newBodyRoom() *bodyRoom {
	return &bodyRoom{limit: maxBodiesBytes, yielding: make(map[*bodyShare]struct{})}
}

// bodyShare is one request's part of the room. The room's lock guards the fields after patience.
type bodyShare struct {
	room *bodyRoom
	// patience is how much longer the request may wait for room.
	patience time.Duration

	held int
	// chunks has the body while it arrives. They are dropped when it gives way, even if its read cannot be interrupted.
	chunks [][]byte
	cutOff bool
	// giveWay makes the request end soon. It has been able to from the time since.
	giveWay func()
	since   time.Time
}

type bodyShareKey struct{}

func withBodyShare(r *http.Request, share *bodyShare) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), bodyShareKey{}, share))
}

// bodyShareOf is for requests that have come through [Server.ServeHTTP].
func bodyShareOf(r *http.Request) *bodyShare {
	share, _ := r.Context().Value(bodyShareKey{}).(*bodyShare)
	return share
}

// read returns a body whose room the request keeps until release. interrupt must make a read of from return.
func (s *bodyShare) read(ctx context.Context, from io.Reader, interrupt func()) ([]byte, error) {
	head, err := io.ReadAll(io.LimitReader(from, freeBodyBytes))
	if err != nil || len(head) < freeBodyBytes {
		return head, err
	}
	s.yieldBy(interrupt)
	for err == nil {
		err = s.readChunk(ctx, from)
	}

	s.room.mu.Lock()
	chunks, cutOff := s.chunks, s.cutOff
	s.chunks = nil
	delete(s.room.yielding, s)
	s.room.mu.Unlock()
	switch {
	case cutOff:
		return nil, errNoRoom
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return bytes.Join(append([][]byte{head}, chunks...), nil), nil
}

// readChunk returns [io.EOF] at the body's end.
func (s *bodyShare) readChunk(ctx context.Context, from io.Reader) (err error) {
	chunk, size := make([]byte, bodyChunk), 0
	for size < len(chunk) && err == nil {
		var n int
		n, err = from.Read(chunk[size:])
		size += n
	}
	if size == 0 || err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	for {
		kept, cutOff := s.keep(chunk[:size])
		switch {
		case kept:
			return err
		case cutOff || s.patience <= 0 || retry.Pause(ctx, roomLook) != nil:
			return errNoRoom
		}
		s.patience -= roomLook
	}
}

func (s *bodyShare) keep(chunk []byte) (kept, cutOff bool) {
	room := s.room
	room.mu.Lock()
	defer room.mu.Unlock()
	if s.cutOff {
		return false, true
	}
	if room.used+len(chunk) > room.limit {
		room.oustSlowest(s)
	}
	if room.used+len(chunk) > room.limit {
		return false, false
	}
	room.used += len(chunk)
	s.held += len(chunk)
	s.chunks = append(s.chunks, chunk)
	return true, false
}

// yieldBy says that the request waits for its client from here on, and that giveWay makes it end soon.
func (s *bodyShare) yieldBy(giveWay func()) {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	s.giveWay, s.since = giveWay, time.Now()
	s.room.yielding[s] = struct{}{}
}

// release gives the room back. It may be called again.
func (s *bodyShare) release() {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	s.room.used -= s.held
	s.held = 0
	delete(s.room.yielding, s)
}

// oustSlowest makes one slow request give way to another, if there is one. The caller has the lock.
func (r *bodyRoom) oustSlowest(other *bodyShare) {
	now := time.Now()
	if now.Before(r.noneSlowUntil) {
		return
	}
	var slowest *bodyShare
	var most float64
	oldest := now
	for share := range r.yielding {
		if share.held == 0 {
			continue
		}
		if share.since.Before(oldest) {
			oldest = share.since
		}
		age := now.Sub(share.since)
		cost := float64(share.held) * age.Seconds()
		if share != other && age >= slowAfter && cost > most {
			slowest, most = share, cost
		}
	}
	r.noneSlowUntil = oldest.Add(slowAfter)
	if slowest == nil {
		return
	}
	delete(r.yielding, slowest)
	slowest.giveWay()
	if slowest.chunks != nil {
		r.used -= slowest.held
		slowest.held, slowest.chunks, slowest.cutOff = 0, nil, true
	}
}
