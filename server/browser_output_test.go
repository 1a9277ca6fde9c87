//go:build browser

package server

import "testing"

func TestDashboardShowsAnOutputAsTextWithAllItsDigits(t *testing.T) {
	const output = `{"id":12345678901234567890,"payload":"<b>]}\"</b>","output":[1.50]}`
	r := newPulled(t)
	r.due("a")
	r.finish(r.claim(1)[0], success+`,"output":`+output)
	b := newBrowser(t)
	b.openKey(r, "job", "a")
	b.see(".output", "Output")
	equal(t, "the output", b.texts(".output pre"), output)
}
