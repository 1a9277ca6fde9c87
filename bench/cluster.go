package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const clusterNodes = 3

// startCluster starts a nats-server process for each node, and connects once they can hold a replicated stream.
func (l *lab) startCluster(ctx context.Context) (jetstream.JetStream, error) {
	routes, err := freeAddresses(clusterNodes)
	if err != nil {
		return nil, err
	}
	var addrs []string
	for i, route := range routes {
		dir, err := l.folder()
		if err != nil {
			return nil, err
		}
		node, err := l.startNATSOn(ctx, dir, syncAlways, fmt.Sprintf("server_name: node%d", i),
			fmt.Sprintf(`cluster { name: bench, listen: %q, routes: ["nats://%s"] }`, route, strings.Join(routes, `", "nats://`)))
		if err != nil {
			return nil, err
		}
		addrs = append(addrs, node.addr)
	}
	js, err := connect(l, strings.Join(addrs, ","))
	if err != nil {
		return nil, err
	}
	const probe = "PROBE"
	if err := until(ctx, func() error {
		// A cluster with no leader yet may not answer at all.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: probe, Replicas: clusterNodes})
		return err
	}); err != nil {
		return nil, err
	}
	return js, js.DeleteStream(ctx, probe)
}

func freeAddresses(count int) (addrs []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // Only once all are chosen, so that they differ.
		addrs = append(addrs, listener.Addr().String())
	}
	return addrs, nil
}
