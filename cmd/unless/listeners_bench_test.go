//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

var listeners = flag.Int("listeners", 2000, "how many waiters or event streams BenchmarkListenersMemory opens")

// BenchmarkListenersMemory reports by how much the peak resident memory of a server grows while many
// listeners connect at once, wait for a key each, and are then told of its cancel.
func BenchmarkListenersMemory(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("it reads /proc")
	}
	b.Run("waiters", func(b *testing.B) { measureListeners(b, awaitCancel) })
	b.Run("streams", func(b *testing.B) { measureListeners(b, streamCancel) })
	b.Run("mixed", func(b *testing.B) { measureListeners(b, awaitCancel, streamCancel) })
}

// listenFunc returns nil once it has heard that the key's action is cancelled.
type listenFunc func(ctx context.Context, url, key string) error

func measureListeners(b *testing.B, ways ...listenFunc) {
	server, url := startMeasured(b, "--data", b.TempDir())
	defer stopMeasured(b, server)
	postAll(b, url+"/v1/schedule", `{"kind":"k","key":"%d","after":"1h"}`)
	openFiles := func() int {
		return len(testkit.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", server.Process.Pid)))(b))
	}
	testkit.Check(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", server.Process.Pid), []byte("5"), 0))
	before := peakMB(server)

	group, ctx := errgroup.WithContext(b.Context())
	for i := range *listeners {
		group.Go(func() error { return ways[i%len(ways)](ctx, url, fmt.Sprint(i)) })
	}
	testkit.Eventually(b, "all are connected", func() bool { return openFiles() > *listeners || ctx.Err() != nil })
	// A waiter gives no sign that it has begun to wait. A stream that had not begun by then would fail the run.
	time.Sleep(10 * time.Second)
	b.ReportMetric(peakMB(server)-before, "waiting-MB")
	postAll(b, url+"/v1/cancel", `{"kind":"k","key":"%d"}`)
	testkit.Check(b, group.Wait())
	b.ReportMetric(peakMB(server)-before, "told-MB")
	b.ReportMetric(before, "before-MB")
}

// postAll gives a command for each listener's key.
func postAll(b *testing.B, url, format string) {
	const atOnce = 16
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: atOnce}}
	defer client.CloseIdleConnections()
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range *listeners {
		group.Go(func() error {
			response, err := client.Post(url, "application/json", strings.NewReader(fmt.Sprintf(format, i)))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			if response.StatusCode != http.StatusOK {
				return errors.New(string(body))
			}
			return err
		})
	}
	testkit.Check(b, group.Wait())
}

// getAndRead gives the answer to read, and fails if that takes too long.
func getAndRead(ctx context.Context, url string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return errors.New(string(body))
	}
	return read(response.Body)
}

func awaitCancel(ctx context.Context, url, key string) error {
	return getAndRead(ctx, url+"/v1/await?wait=55s&kind=k&key="+key, func(body io.Reader) error {
		var result wire.AwaitResult
		if err := json.NewDecoder(body).Decode(&result); err != nil || result.Done {
			return err
		}
		return fmt.Errorf("the key %s is not done", key)
	})
}

func streamCancel(ctx context.Context, url, key string) error {
	return getAndRead(ctx, url+"/v1/events?kind=k&key="+key, func(body io.Reader) error {
		lines := bufio.NewScanner(body)
		for lines.Scan() {
			if strings.Contains(lines.Text(), "TaskCancelled") {
				return nil
			}
		}
		return errors.Join(fmt.Errorf("the stream of the key %s ended", key), lines.Err())
	})
}
