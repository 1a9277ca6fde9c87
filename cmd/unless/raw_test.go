//go:build unix

package main

import "testing"

func TestShowPrintsRawRecords(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	s.do("show expire a --raw", 3, "not_found")
	s.do("schedule expire a --after 1h", 0)
	s.do("show expire a --raw", 0, `"seq":1`, `"type":"TaskScheduled"`, `"arrivals":1`)
}
