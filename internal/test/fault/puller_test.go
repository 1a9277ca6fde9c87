//go:build fault && linux

package fault

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

const (
	// claimSize and jobsPerServer count for each server, so that a frozen one keeps no work from the others.
	claimSize     = 32
	jobsPerServer = 96
	// serverWait is how long a server may hold a claim or a heartbeat.
	serverWait = time.Second
	// firstHeartbeat spares the short jobs a request.
	firstHeartbeat = 30 * time.Millisecond
	askAgain       = 100 * time.Millisecond
)

// puller is a worker that gets its jobs over HTTP, as docs/workers.md describes it.
type puller struct {
	servers []string
	client  *http.Client
	notes   *journal
}

func pull(ctx context.Context, servers []string, notes *journal) {
	transport := &http.Transport{MaxIdleConnsPerHost: jobsPerServer}
	p := &puller{servers: servers, client: &http.Client{Transport: transport}, notes: notes}
	var claiming sync.WaitGroup
	for server := range servers {
		claiming.Go(func() { p.claimFrom(ctx, server) })
	}
	claiming.Wait()
}

// claimFrom returns when the context has ended, and the jobs that it has claimed are finished.
func (p *puller) claimFrom(ctx context.Context, server int) {
	var working sync.WaitGroup
	defer working.Wait()
	slots := semaphore.NewWeighted(jobsPerServer)
	request := wire.ClaimRequest{Kind: pulledKind, Max: new(claimSize), Wait: wire.Duration(serverWait)}
	for slots.Acquire(ctx, claimSize) == nil {
		var claimed wire.ClaimResult
		// An answer that took longer than this would bring jobs whose leases are over.
		if p.post(ctx, server, "claim", serverWait+lease, request, &claimed) != nil {
			claimed.Jobs = nil
			_ = retry.Pause(ctx, askAgain)
		}
		slots.Release(int64(claimSize - len(claimed.Jobs)))
		for _, job := range claimed.Jobs {
			working.Go(func() {
				defer slots.Release(1)
				p.work(context.WithoutCancel(ctx), server, job)
			})
		}
	}
}

func (p *puller) work(ctx context.Context, server int, job wire.Job) {
	var payload task
	var items []task
	if job.Action.Items > 0 && json.Unmarshal(job.Payload, &items) == nil {
		payload = taskOfItems(items)
	} else if err := json.Unmarshal(job.Payload, &payload); err != nil {
		payload = task{ID: fmt.Sprintf("%.60q, which is no task", job.Payload)}
	}
	running, stop := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		defer stop()
		p.keepLease(running, server, job.Token)
	})
	defer beating.Wait()
	defer stop()

	a := job.Action
	r := run{ID: a.ID, BusinessKey: a.BusinessKey, Key: a.Key, Due: a.DueAt, SeriesID: a.SeriesID, Attempt: a.Attempt}
	noProgress := func(context.Context, []byte) error { return errors.ErrUnsupported }
	request := wire.FinishRequest{Token: job.Token, Result: "success"}
	if err := p.notes.record(running, r, payload, noProgress); err != nil {
		request.Result, request.Error = "error", err.Error()
	}
	p.finish(ctx, server, request)
}

// keepLease returns when the job is to end.
func (p *puller) keepLease(ctx context.Context, server int, token string) {
	request := wire.HeartbeatRequest{Tokens: []string{token}, Wait: wire.Duration(serverWait)}
	for retry.Pause(ctx, firstHeartbeat) == nil {
		var result wire.HeartbeatResult
		if p.post(ctx, server, "heartbeat", serverWait+lease/2, request, &result) != nil {
			server++
			_ = retry.Pause(ctx, askAgain)
		} else if result.Jobs[0].Status != "running" {
			return
		}
	}
}

// finish asks one server after another. If it gives up, the action runs again, which the judge sees.
func (p *puller) finish(ctx context.Context, server int, request wire.FinishRequest) {
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	for p.post(ctx, server, "finish", lease/2, request, new(wire.FinishResult)) != nil && retry.Pause(ctx, askAgain) == nil {
		server++
	}
}

func (p *puller) post(ctx context.Context, server int, route string, patience time.Duration, body, result any) error {
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	server %= len(p.servers)
	err := p.exchange(brief, "http://"+p.servers[server]+"/v1/"+route, body, result)
	if err != nil && ctx.Err() == nil {
		slog.Warn("a request failed", "route", route, "node", server+1, "error", err)
	}
	return err
}

func (p *puller) exchange(ctx context.Context, url string, body, result any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("status %d: %s", response.StatusCode, answer)
	}
	return json.Unmarshal(answer, result)
}
