//go:build browser

package server

import (
	"testing"
)

func TestOverviewShowsASubscriptionThatFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.failSubscription()
	b := newBrowser(t)
	b.visit(r.url)
	b.see(".subscriptions", "crm")
	b.see(".subscriptions", "answered 404")
	b.see(".attention", "add its id to skip")
	b.look("subscriptions")
}
