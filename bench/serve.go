package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/unless/unless/action"
)

const (
	// A load comes from a few clients at once, each with the largest batch that the API takes.
	serveLoaders = 4
	serveBatch   = 1000
	// maxAnswerBytes is ample for the answer to a batch.
	maxAnswerBytes = 16 << 20
)

// served is the program "unless serve", with its default settings, behind its HTTP API.
type served struct {
	process *process
	client  *http.Client
}

type outcome struct{ Outcome action.Outcome }

func openServed(ctx context.Context, l *lab, _ settings) (system, error) {
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	s := &served{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}}
	s.process, err = l.start(ctx, dir, syscall.SIGKILL, func(port string) *exec.Cmd {
		cmd := exec.Command(l.program("unless"), "serve", "--data", dir, "--listen", "127.0.0.1:"+port,
			"--log-level", "warn", "--log-format", "json")
		cmd.Stderr = os.Stderr
		return cmd
	})
	if err != nil {
		return nil, err
	}
	l.onClear(s.client.CloseIdleConnections)
	return s, until(ctx, func() error { return s.call(ctx, http.MethodGet, "/healthz", nil, &struct{}{}) })
}

func (s *served) call(ctx context.Context, method, path string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.process.addr+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s: %s: %s", path, response.Status, text)
	}
	return json.Unmarshal(text, answer)
}

func scheduleJSON(n int, at time.Time) []byte {
	return fmt.Appendf(nil, `{"kind":%q,"key":%q,"at":%q,"payload":%s}`,
		unlessKind, keyOf(n), at.Format(time.RFC3339Nano), orderPayload(n))
}

func (s *served) schedule(ctx context.Context, n int, at time.Time) error {
	var answer outcome
	err := s.call(ctx, http.MethodPost, "/v1/schedule", scheduleJSON(n, at), &answer)
	if err == nil && answer.Outcome != action.Scheduled {
		err = fmt.Errorf("action %d is %s", n, answer.Outcome)
	}
	return err
}

func (s *served) load(ctx context.Context, first, end int, at func(int) time.Time) error {
	batches := (end - first + serveBatch - 1) / serveBatch
	return inParallel(ctx, serveLoaders, batches, func(ctx context.Context, batch int) error {
		from := first + batch*serveBatch
		var items [][]byte
		for n := from; n < min(from+serveBatch, end); n++ {
			items = append(items, scheduleJSON(n, at(n)))
		}
		body := fmt.Appendf(nil, `{"items":[%s]}`, bytes.Join(items, []byte(",")))
		var answer struct{ Results []outcome }
		if err := s.call(ctx, http.MethodPost, "/v1/schedule/batch", body, &answer); err != nil {
			return err
		}
		for i := range items {
			if i >= len(answer.Results) || answer.Results[i].Outcome != action.Scheduled {
				return fmt.Errorf("action %d was not scheduled", from+i)
			}
		}
		return nil
	})
}

func (s *served) cancel(ctx context.Context, n int) (bool, error) {
	var answer outcome
	body := fmt.Appendf(nil, `{"kind":%q,"key":%q}`, unlessKind, keyOf(n))
	err := s.call(ctx, http.MethodPost, "/v1/cancel", body, &answer)
	return answer.Outcome == action.Cancelled, err
}

func (s *served) work(context.Context, func(int)) error {
	return errors.New("no workload runs actions over HTTP")
}

// awaitIndex returns once the server's lists and stats have all that was scheduled.
func (s *served) awaitIndex(ctx context.Context) error {
	return until(ctx, func() error {
		var stats struct {
			CatchingUp bool `json:"catching_up"`
		}
		err := s.call(ctx, http.MethodGet, "/v1/stats", nil, &stats)
		if err == nil && stats.CatchingUp {
			err = errors.New("the index is still behind the log")
		}
		return err
	})
}
