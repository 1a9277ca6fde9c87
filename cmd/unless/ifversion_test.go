//go:build unix

package main

import (
	"strconv"
	"testing"
)

func TestIfVersionGuardsAChange(t *testing.T) {
	t.Parallel()
	s := serve(t, nil)
	s.do("schedule k a --after 1h --payload 1", 0)
	version := strconv.FormatInt(s.timeline("k", "a").Actions[0].Version, 10)
	s.do("show k a", 0, version)
	s.do("update k a --payload 2 --if-version "+version, 0, "updated")
	s.do("update k a --payload 3 --if-version "+version, 3, "conflict", "another version")
	s.do("reschedule k a --after 2h --if-version "+version, 3, "conflict", "another version")
	s.do("update k a --payload 3 --if-version 0", 2, "unless show")
	s.do("update k a --payload 3 --if-version=", 2, "unless show")
}
