//go:build browser

package server

import (
	"testing"
)

func TestOverviewShowsASourceAndItsEventsAsText(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{Kinds: []string{"close"}}, atRoot)
	const markup = "<b>e1</b>"
	r.readOrders(markup)
	b := newBrowser(t)
	b.visit(r.url)
	b.see(".sources", "ORDERS")
	b.see(".sources", markup)
	b.see(".sources", "key must be 1 to 512 bytes long")
	b.look("sources")
}
