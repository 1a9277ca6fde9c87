//go:build browser

package server

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestOverviewShowsASubscriptionThatFails(t *testing.T) {
	r := newRig(t, Config{}, atRoot)
	r.failSubscription()
	b := newBrowser(t)
	b.do(chromedp.Navigate(r.url))
	b.see(".subscriptions", "crm")
	b.see(".subscriptions", "answered 404")
	b.see(".attention", "add its id to skip")
	b.look("subscriptions")
}
