package serve

import (
	"context"
	"net/http"
	"sync"
)

// door passes requests to the present API of a server on fake time, and holds them while a reset replaces it.
type door struct {
	mu sync.Mutex
	// api is nil while the door is shut. Opened is closed when it no longer is.
	api    http.Handler
	opened chan struct{}
	// running ends the requests that are inside.
	running context.Context
	inside  sync.WaitGroup
}

func newDoor() *door { return &door{opened: make(chan struct{})} }

func (d *door) open(running context.Context, api http.Handler) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.api, d.running = api, running
	close(d.opened)
}

func (d *door) shut() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.api, d.opened = nil, make(chan struct{})
}

// enter returns a nil handler if the request has ended first. Otherwise the caller is inside.
func (d *door) enter(ctx context.Context) (api http.Handler, running context.Context) {
	for ctx.Err() == nil {
		d.mu.Lock()
		api, running, opened := d.api, d.running, d.opened
		if api != nil {
			d.inside.Add(1)
			d.mu.Unlock()
			return api, running
		}
		d.mu.Unlock()
		select {
		case <-opened:
		case <-ctx.Done():
		}
	}
	return nil, nil
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	api, running := d.enter(r.Context())
	if api == nil {
		return
	}
	switch r.URL.Path {
	case "/v1/test/reset":
		// It outlasts the API that takes it, and needs nothing of that but to write the answer.
		d.inside.Done()
	case "/v1/claim":
		// It ends by itself with an empty answer, so a worker that serves many tests sees no error.
		defer d.inside.Done()
	default:
		defer d.inside.Done()
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(running, cancel)()
		r = r.WithContext(ctx)
	}
	api.ServeHTTP(w, r)
}
