package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/dispatch"
	"github.com/unless/unless/internal/engine"
	"github.com/unless/unless/internal/eventlog"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server/internal/index"
)

// writeTimeout is how long a client may take to read an answer or an event.
const writeTimeout = 30 * time.Second

func newProblem(status int, code wire.ProblemCode, format string, args ...any) *wire.Problem {
	return &wire.Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Code: code, Detail: fmt.Sprintf(format, args...)}
}

func unavailable(format string, args ...any) error {
	return newProblem(http.StatusServiceUnavailable, wire.CodeUnavailable, format, args...)
}

// plainWords rewords what Go and the libraries say in a chain of errors.
var plainWords = strings.NewReplacer("unless: ", "", context.DeadlineExceeded.Error(), "timed out",
	nats.ErrConnectionClosed.Error(), "the connection to the broker is closed for good")

func problemOf(err error) *wire.Problem {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem
	}
	if input, ok := errors.AsType[*action.InputError](err); ok {
		problem := newProblem(http.StatusBadRequest, wire.CodeInvalid, "%s %s", input.Field, input.Problem)
		problem.Field = input.Field
		return problem
	}
	detail := plainWords.Replace(err.Error())
	if unknown, ok := errors.AsType[*engine.UnknownOutcomeError](err); ok {
		problem := newProblem(http.StatusGatewayTimeout, wire.CodeUnknownOutcome, "%s", detail)
		problem.ID, problem.IssuedAt = unknown.ID, unknown.IssuedAt.UTC()
		return problem
	}
	switch {
	case errors.Is(err, scheduler.ErrStorageFull):
		return newProblem(http.StatusInsufficientStorage, wire.CodeStorageFull, "%s", detail)
	case errors.Is(err, context.DeadlineExceeded):
		return newProblem(http.StatusServiceUnavailable, wire.CodeUnavailable,
			"the broker did not answer in time; check that NATS is running and that this server can reach it, then try again (%s)", detail)
	case errors.Is(err, nats.ErrConnectionClosed):
		return newProblem(http.StatusServiceUnavailable, wire.CodeUnavailable, "%s; check the broker, then restart this server", detail)
	case errors.Is(err, context.Canceled):
		return newProblem(http.StatusServiceUnavailable, wire.CodeUnavailable, "the request was stopped before it had an answer; try again")
	case errors.Is(err, index.ErrRebuilding):
		return newProblem(http.StatusServiceUnavailable, wire.CodeUnavailable, "the index is being rebuilt from the log, and no action is lost; try again in a moment")
	case errors.Is(err, dispatch.ErrNotRunning), errors.Is(err, dispatch.ErrTooManyCallers):
		return newProblem(http.StatusServiceUnavailable, wire.CodeUnavailable, "%s; try again in a moment", detail)
	case errors.Is(err, eventlog.ErrBrokerStopped), errors.Is(err, scheduler.ErrNamespaceClosed):
		return newProblem(http.StatusServiceUnavailable, wire.CodeUnavailable, "%s", detail)
	}
	return newProblem(http.StatusInternalServerError, wire.CodeInternal, "the server could not do this, and has logged the cause: %s", detail)
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	problem := problemOf(err)
	switch problem.Code {
	case wire.CodeInternal:
		s.logger.ErrorContext(r.Context(), "a request failed", "path", r.URL.Path, "error", err)
	case wire.CodeUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	if wantsPage(r) {
		sendProblemPage(w, r, problem)
		return
	}
	// A problem holds only text and a stamp that the engine has checked, so it always encodes.
	body, _ := wire.Marshal(problem)
	_ = send(w, problem.Status, "application/problem+json", append(body, '\n'))
}

func sendJSON(w http.ResponseWriter, answer any) error {
	body, err := wire.Marshal(answer)
	if err != nil {
		return fmt.Errorf("encode the answer: %w", err)
	}
	_ = send(w, http.StatusOK, "application/json", append(body, '\n'))
	return nil
}

// send returns an error if the client has gone, which few callers need to know.
func send(w http.ResponseWriter, status int, contentType string, body []byte) error {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, err := w.Write(body)
	return err
}
