//go:build unix

package main

import "testing"

func TestAFilterTakesDays(t *testing.T) {
	t.Parallel()
	s := serve(t, nil, "--sync", "interval")
	s.do("schedule mail soon --after 1h --tag vip", 0)
	s.do("schedule mail later --after 9d --tag vip", 0)
	s.do("list --due-from yesterday --due-to tomorrow --tz Asia/Tokyo", 0, "soon")
	s.do("errors --due-to soonish", 2, "--due-to")
	s.do("cancel --tag vip --due-from now --due-to tomorrow", 0, "1 cancelled")
	s.do("list --state waiting", 0, "later")
}
