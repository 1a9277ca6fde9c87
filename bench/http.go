package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/server"
)

// overHTTP schedules through the HTTP API, with the server's index and stats running as in "unless serve".
type overHTTP struct {
	*unless
	url    string
	client *http.Client
}

func openHTTP(ctx context.Context, l *lab, s settings) (system, error) {
	u, err := startEmbedded(ctx, l, s)
	if err != nil {
		return nil, err
	}
	indexDir, err := l.folder()
	if err != nil {
		return nil, err
	}
	api, err := server.New(u.scheduler, server.Config{IndexDir: indexDir})
	if err != nil {
		return nil, err
	}
	l.onClear(func() { _ = api.Close() })
	listening := httptest.NewServer(api)
	l.onClear(listening.Close)
	l.background(ctx, api.Run)
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
	l.onClear(client.CloseIdleConnections)
	return &overHTTP{unless: u, url: listening.URL + "/v1/schedule", client: client}, nil
}

func (h *overHTTP) schedule(ctx context.Context, n int, at time.Time) error {
	body := fmt.Appendf(nil, `{"kind":%q,"key":%q,"at":%q,"payload":%s}`, unlessKind, keyOf(n), at.Format(time.RFC3339Nano), h.settings.payload(n))
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := h.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	if err != nil {
		return err
	}
	var answer struct{ Outcome action.Outcome }
	if json.Unmarshal(text, &answer) != nil || answer.Outcome != action.Scheduled {
		return fmt.Errorf("action %d: %s: %s", n, response.Status, text)
	}
	return nil
}
