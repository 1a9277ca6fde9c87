package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
)

const payloadBytes = 128

// orderPayload is 128 bytes of JSON with fixed names and random values. Every system gets the same one for an action.
func orderPayload(n int) json.RawMessage {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	var name [8]byte
	for i := range name {
		name[i] = 'a' + byte(random.IntN(26))
	}
	return fmt.Appendf(make([]byte, 0, payloadBytes),
		`{"order_id":"%08x-%04x-4%03x-8%03x-%012x","email":"%s@example.com","cents":%d,"currency":"EUR","sku":"%06X"}`,
		random.Uint32(), random.IntN(1<<16), random.IntN(1<<12), random.IntN(1<<12), random.Int64N(1<<48),
		name[:], 10_000+random.IntN(90_000), random.IntN(1<<24))
}
