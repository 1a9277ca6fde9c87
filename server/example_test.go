package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/unless/unless/embedded"
	"github.com/unless/unless/scheduler"
	"github.com/unless/unless/server"
)

// The API and the dashboard under a prefix of your own service.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "unless")
	check(err)
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	broker, err := embedded.Start(ctx, embedded.Config{Dir: filepath.Join(dir, "broker"), Sync: embedded.SyncInterval})
	check(err)
	defer broker.Close()
	s, err := scheduler.New(ctx, broker.JetStream(), scheduler.Config{})
	check(err)
	mux := http.NewServeMux()
	var running sync.WaitGroup

	api, err := server.New(s, server.Config{IndexDir: filepath.Join(dir, "index")})
	check(err)
	defer api.Close()
	running.Go(func() { check(api.Run(ctx)) })
	mux.Handle("/unless/", http.StripPrefix("/unless", api))

	service := httptest.NewServer(mux)
	defer service.Close()
	response, err := http.Post(service.URL+"/unless/v1/schedule", "application/json",
		strings.NewReader(`{"kind": "expire", "key": "order-42", "after": "15m"}`))
	check(err)
	defer response.Body.Close()
	var result struct{ Outcome string }
	check(json.NewDecoder(response.Body).Decode(&result))
	fmt.Println(result.Outcome)

	stop()
	running.Wait()
	// Output: scheduled
}
