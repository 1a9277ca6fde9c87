//go:build browser

package server

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestOverviewShowsASourceAndItsEventsAsText(t *testing.T) {
	r := newRig(t, Config{Kinds: []string{"close"}}, atRoot)
	const markup = "<b>e1</b>"
	r.readOrders(markup)
	b := newBrowser(t)
	b.do(chromedp.Navigate(r.url))
	b.see(".sources", "ORDERS")
	b.see(".sources", markup)
	b.see(".sources", "key must be 1 to 512 bytes long")
	b.look("sources")
}
