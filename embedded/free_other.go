//go:build !linux && !darwin && !freebsd && !windows

package embedded

import "github.com/nats-io/nats-server/v2/server"

// freeBytes gives the server's own guess for a disk that it cannot measure.
func freeBytes(string) (int64, error) { return server.JetStreamMaxStoreDefault, nil }
