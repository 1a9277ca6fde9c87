package source

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/catchup"
	"github.com/unless/unless/internal/input"
)

const (
	// maxReaders bounds the pairs of a source and a kind in one process. Each has a consumer and a lease.
	maxReaders = 256
	// addPatience is for a caller with no deadline of its own.
	addPatience = 30 * time.Second
)

// Set has the sources of one process. It is safe for concurrent use.
type Set struct {
	Config

	mu      sync.Mutex
	members map[string]*member
	// running is nil outside [Set.Run].
	running context.Context
	work    sync.WaitGroup
}

// member is a reader that the gate knows of.
type member struct {
	*reader
	leaveGate func()
	// stop is nil unless it has been started.
	stop context.CancelFunc
}

// NewSet returns a set with no sources.
func NewSet(config Config) *Set {
	return &Set{Config: config, members: map[string]*member{}}
}

// Add adds sources, also while the set runs. A message that is stored after it returns counts as new.
func (s *Set) Add(ctx context.Context, specs ...Spec) error {
	readers, err := s.prepare(ctx, specs)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.members)+len(readers) > maxReaders {
		return refuseTooMany()
	}
	for address, r := range readers {
		if s.members[address] != nil {
			return refuseTwice(*r.spec.Load())
		}
	}
	for address, r := range readers {
		s.join(address, r)
	}
	return nil
}

// Prepare takes the steps of a reload that can fail. Adopt then replaces all the sources with these.
func (s *Set) Prepare(ctx context.Context, specs []Spec) (adopt func(), err error) {
	readers, err := s.prepare(ctx, specs)
	if err != nil {
		return nil, err
	}
	return func() { s.adopt(readers) }, nil
}

func (s *Set) prepare(ctx context.Context, specs []Spec) (map[string]*reader, error) {
	if len(specs) > maxReaders {
		return nil, refuseTooMany()
	}
	readers := map[string]*reader{}
	for _, spec := range specs {
		if err := spec.Check(); err != nil {
			return nil, err
		}
		if readers[spec.address()] != nil {
			return nil, refuseTwice(spec)
		}
		r, err := s.newReader(ctx, spec)
		if err != nil {
			return nil, fmt.Errorf("%w (in the source %s)", err, spec.Name)
		}
		readers[spec.address()] = r
	}
	return readers, nil
}

func (s *Set) newReader(ctx context.Context, spec Spec) (*reader, error) {
	ctx, cancel := context.WithTimeout(ctx, addPatience)
	defer cancel()
	bucket, conn, err := s.Namespace.Groups(ctx)
	if err != nil {
		return nil, err
	}
	err = retry.Do(ctx, func(ctx context.Context) error {
		_, _, err := s.begin(ctx, keyOf(bucket, spec), spec)
		return err
	})
	r := &reader{Config: s.Config, bucket: bucket, conn: conn}
	r.spec.Store(&spec)
	return r, err
}

func refuseTooMany() error {
	return input.Refuse("sources", "are too many: a process can read %d, where a source counts once for each kind", maxReaders)
}

func refuseTwice(spec Spec) error {
	return input.Refuse("source", "%s already has rules for the kind %s; give them all at once", spec.Name, spec.Kind)
}

// adopt adds the new readers before it removes the old, so that no start slips through between them.
func (s *Set) adopt(readers map[string]*reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	leaving := s.members
	s.members = map[string]*member{}
	for address, r := range readers {
		spec := r.spec.Load()
		if old := leaving[address]; old != nil && old.spec.Load().Stream == spec.Stream {
			old.spec.Store(spec)
			s.members[address] = old
			delete(leaving, address)
		} else {
			s.join(address, r)
		}
	}
	for _, old := range leaving {
		old.leaveGate()
		if old.stop != nil {
			old.stop()
		}
	}
}

// join needs the lock.
func (s *Set) join(address string, r *reader) {
	spec := r.spec.Load()
	m := &member{reader: r}
	m.leaveGate = s.Gate.Add(catchup.Source{
		Name:          spec.title(),
		Covers:        func(kind string) bool { return kind == spec.Kind },
		CatchUp:       r.catchUp,
		ReadsByItself: true,
	})
	s.members[address] = m
	if s.running != nil {
		s.start(s.running, m)
	}
}

func (s *Set) start(ctx context.Context, m *member) {
	ctx, m.stop = context.WithCancel(ctx)
	s.work.Go(func() {
		// It fails only on a connection that is closed for good, which ends the scheduler's Run.
		if err := m.run(ctx); err != nil {
			s.Namespace.Logger.WarnContext(ctx, "a source cannot be read", "source", m.spec.Load().Name, "error", err)
		}
	})
}

// Run takes part in reading the sources until the context ends.
func (s *Set) Run(ctx context.Context) error {
	s.mu.Lock()
	s.running = ctx
	for _, m := range s.members {
		s.start(ctx, m)
	}
	s.mu.Unlock()

	<-ctx.Done()
	s.mu.Lock()
	s.running = nil
	s.mu.Unlock()
	s.work.Wait()
	return nil
}

func (s *Set) readers() (readers []*reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, address := range slices.Sorted(maps.Keys(s.members)) {
		readers = append(readers, s.members[address].reader)
	}
	return readers
}
