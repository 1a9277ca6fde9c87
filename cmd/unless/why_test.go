//go:build unix

package main

import "testing"

func TestShowSaysWhyAnActionHasNotRun(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	s.do("schedule expire later --after 1h", 0)
	s.do("show expire later", 0, "why", "It is not due until")
	s.do("schedule expire now --after 0s", 0)
	s.do("schedule expire graced --after 0s --grace 1h", 0)
	s.do("list expire --key-prefix graced", 0, ", next attempt in ")
	s.do("pause expire", 0)
	s.do("show expire now", 0, "The kind expire is paused.")
}
