package server

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/faketime"
	"github.com/unless/unless/internal/wire"
)

// stampLayout always has six decimal places.
const stampLayout = "2006-01-02T15:04:05.000000Z07:00"

func (s *Server) now(context.Context, url.Values) (wire.TimeResult, error) {
	result := wire.TimeResult{Now: s.scheduler.Now().UTC().Format(stampLayout)}
	if fake := engine.Of(s.scheduler).FakeTime(); fake != nil {
		result.Fake, result.Stamp, result.Resets = true, fake.Stamp().Format(stampLayout), fake.Resets
	}
	return result, nil
}

// testRoutes has none unless the server was started on fake time.
func (s *Server) testRoutes() map[string]route {
	fake := engine.Of(s.scheduler).FakeTime()
	if fake == nil || fake.Control == nil {
		return nil
	}
	return routesOfControl(fake.Control)
}

func routesOfControl(control engine.Control) map[string]route {
	return map[string]route{
		"/v1/test/advance": {method: http.MethodPost, serve: controlling(engine.Control.Advance, control)},
		"/v1/test/reset":   {method: http.MethodPost, serve: controlling(engine.Control.Reset, control)},
	}
}

// controlling takes as long as the client will wait, since an advance may have any number of moments to stop at.
func controlling[Request, Answer any](
	do func(engine.Control, context.Context, Request) (Answer, error), control engine.Control,
) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var request Request
		if err := readBody(w, r, wire.MaxBodyBytes, &request); err != nil {
			return err
		}
		bodyShareOf(r).release()
		connection := http.NewResponseController(w)
		_, _ = connection.SetReadDeadline(time.Time{}), connection.SetWriteDeadline(time.Time{})
		answer, err := do(control, r.Context(), request)
		if busy, ok := errors.AsType[*faketime.BusyError](err); ok {
			// Clients repeat a request after a 408 or a 503, and this one may have moved the clock.
			return newProblem(http.StatusConflict, wire.CodeTimeout, "%s", busy)
		}
		if err != nil {
			return err
		}
		return sendJSON(w, answer)
	}
}
