package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/cmd/unless/internal/relay"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/faketime"
	"github.com/unless/unless/scheduler"
)

// stampReserve is saved beyond the last stamp, to cover those that are given out before the next save.
const stampReserve = 10 * time.Millisecond

// fakeServer runs a service on fake time, and replaces it by a new one at each reset.
type fakeServer struct {
	site
	// rows is nil if there is no outbox.
	rows   *relay.Reservation
	door   *door
	resets chan *resetOrder
	// stopped is closed when no more resets are taken.
	stopped chan struct{}
}

// runOnFakeTime is [run] with the folder and the end that suit a test.
func runOnFakeTime(ctx context.Context, con *console.Console, f Flags, version string) (err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if f.fake.stopWithStdin {
		// The pipes of its output die with the test too, and the folder must still be removed.
		signal.Ignore(syscall.SIGPIPE)
		go func() {
			_, _ = io.Copy(io.Discard, con.Stdin)
			stop()
		}()
	}
	if f.fake.temporary {
		if f.data, err = os.MkdirTemp("", "unless-fake-time-"); err != nil {
			return err
		}
		defer func(dir string) { err = errors.Join(err, os.RemoveAll(dir)) }(f.data)
	}
	if err := checkClock(f.data, true); err != nil {
		return err
	}
	f.data = filepath.Join(f.data, fakeData)
	return exceptStop(ctx, run(ctx, con, f, version))
}

// serveOnFakeTime is [site.serve] for one service after another. It calls started once.
func (at site) serveOnFakeTime(ctx context.Context, started func(http.Handler) error) error {
	f := &fakeServer{site: at, door: newDoor(), resets: make(chan *resetOrder), stopped: make(chan struct{})}
	defer close(f.stopped)
	fake, err := f.firstTime()
	if err != nil {
		return err
	}
	if outbox := at.settings.outbox; outbox.Get() != nil {
		if f.rows, err = relay.Reserve(ctx, outbox.Get, at.flags.scheduler.Namespace); err != nil {
			return err
		}
		defer f.rows.Close()
	}
	announce := func() error { return started(f.door) }
	for resets := 1; ; resets++ {
		order, err := f.serveUntilReset(ctx, fake, announce)
		if order == nil || err != nil {
			return err
		}
		if err := f.wipe(ctx); err != nil {
			return fmt.Errorf("reset: %w", err)
		}
		if f.rows != nil {
			order.err = f.rows.Clear(ctx)
		}
		fake = engine.NewFakeTime(order.start, time.Time{})
		fake.Resets = resets
		announce = func() error {
			close(order.done)
			return nil
		}
	}
}

// firstTime goes on where the folder's clock stood, unless the start is later.
func (f *fakeServer) firstTime() (*engine.FakeTime, error) {
	saved, err := loadClock(f.flags.data)
	if f.flags.fake.start.After(saved.Now) {
		saved.Now = f.flags.fake.start
	}
	return engine.NewFakeTime(cmp.Or(saved.Now, faketime.DefaultStart()), saved.Stamp), err
}

// saveClock notes a time that the clock will not pass before the next save.
func (f *fakeServer) saveClock(fake *engine.FakeTime, reaches time.Time) error {
	if f.flags.fake.temporary {
		return nil
	}
	stamp := fake.LastStamp()
	if stamp.Before(reaches) {
		stamp = reaches
	}
	return savedClock{Now: reaches, Stamp: stamp.Add(stampReserve)}.save(f.flags.data)
}

// serveUntilReset returns nil if the server is to stop.
func (f *fakeServer) serveUntilReset(
	ctx context.Context, fake *engine.FakeTime, announce func() error,
) (order *resetOrder, err error) {
	if err := f.saveClock(fake, fake.Now()); err != nil {
		return nil, err
	}
	control := &fakeControl{server: f, time: fake, turn: make(chan struct{}, 1)}
	fake.Control = control
	f.fakeTime = fake
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	err = f.serve(ctx, func(running context.Context, s *scheduler.Scheduler, api http.Handler) error {
		control.engine = engine.Of(s)
		f.door.open(running, api)
		if err := announce(); err != nil {
			return errors.Join(err, f.stopRequests())
		}
		select {
		case asked := <-f.resets:
			order = asked
			f.door.shut()
			stop()
			f.door.inside.Wait()
			return nil
		case <-running.Done():
			return f.stopRequests()
		}
	})
	return order, err
}
