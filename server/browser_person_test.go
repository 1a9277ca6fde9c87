//go:build browser

package server

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/internal/test/testbrowser"
	"github.com/unless/unless/internal/test/testkit"
)

var (
	screenshots = flag.String("screenshots", "", "a folder in which to save a picture of every page")
	inFirefox   = flag.Bool("firefox", false, "run the browser tests in Firefox, not Chromium")
)

// browser does what a person does, and fails the test if that cannot be done.
type browser struct {
	t    *testing.T
	tab  testbrowser.Tab
	zone string
	used bool
}

// inZone gives the browser a local time other than UTC.
func inZone(zone string) func(*browser) { return func(b *browser) { b.zone = zone } }

func newBrowser(t *testing.T, options ...func(*browser)) *browser {
	b := &browser{t: t, zone: "UTC"}
	for _, option := range options {
		option(b)
	}
	program := testbrowser.Chromium
	if *inFirefox {
		program = testbrowser.Firefox
	}
	b.tab = program.Open(t, b.zone)
	t.Cleanup(b.explainFailure)
	return b
}

func (b *browser) explainFailure() {
	if !b.t.Failed() {
		return
	}
	const script = `location.hash + " has the focus on " + document.activeElement.cloneNode().outerHTML + ", and shows: " +
		document.body.innerText.slice(0, 3000)`
	if page, err := b.tab.Evaluate(script); err == nil {
		b.t.Logf("the page %s", page)
	}
}

// visit enters an address. If only its fragment is new, the page is not loaded again.
func (b *browser) visit(address string) {
	b.t.Helper()
	b.used = true
	testkit.Check(b.t, b.tab.Navigate(address))
}

// open loads a page afresh.
func (b *browser) open(address string) {
	b.t.Helper()
	if b.used {
		b.visit("about:blank")
		// Firefox may answer before the blank page is there, which would then take the next one's place.
		b.until("the page is blank", `location.href === "about:blank" && document.readyState === "complete"`)
	}
	b.visit(address)
}

func keyPage(kind, key string) string {
	return "/#/key?" + url.Values{"kind": {kind}, "key": {key}}.Encode()
}

func (b *browser) openKey(r *rig, kind, key string) {
	b.t.Helper()
	b.open(r.url + keyPage(kind, key))
}

func evaluate[T any](b *browser, script string) (value T) {
	b.t.Helper()
	result := testkit.Must(b.tab.Evaluate(script))(b.t)
	if err := json.Unmarshal(result, &value); err != nil || string(result) == "null" {
		b.t.Fatalf("%s\ngave %q, which is no %T", script, result, value)
	}
	return value
}

// until waits for an expression to be true. The page does the polling, which costs far less than a call for each try.
func (b *browser) until(what, expression string) {
	b.t.Helper()
	script := fmt.Sprintf(`(async () => {
		for (let tries = 0; tries < 100; tries++) {
			if (%s) return true;
			await new Promise((resolve) => setTimeout(resolve, 10));
		}
		return false;
	})()`, expression)
	testkit.Eventually(b.t, what, func() bool { return evaluate[bool](b, script) })
}

// see waits until an element holds the text.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	const shows = `[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.textContent.includes(%q))`
	b.until(fmt.Sprintf("%s shows %q", selector, text), fmt.Sprintf(shows, selector, text))
}

// texts joins the text of every matching element.
func (b *browser) texts(selector string) string {
	b.t.Helper()
	return evaluate[string](b, fmt.Sprintf(`[...document.querySelectorAll(%q)].map(e => e.textContent).join("|")`, selector))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	testkit.Check(b.t, b.tab.Press(keys))
}

// click presses the mouse on the first matching element, once nothing covers it.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.until("the mouse can reach "+selector, fmt.Sprintf(`(() => {
		const target = [...document.querySelectorAll(%q)].find(e => e.checkVisibility());
		if (!target) return false;
		const reachable = () => {
			const box = target.getClientRects()[0];
			window.clickAt = [box.x + box.width / 2, box.y + box.height / 2];
			return target.contains(document.elementFromPoint(...clickAt));
		};
		if (!reachable()) target.scrollIntoView({block: "center", inline: "center"});
		return reachable();
	})()`, selector))
	at := evaluate[[2]float64](b, `clickAt`)
	testkit.Check(b.t, b.tab.Click(at[0], at[1]))
}

// tabTo presses Tab until the focus is on a matching element, and then presses the keys.
func (b *browser) tabTo(selector, keys string) {
	b.t.Helper()
	b.see(selector, "")
	for range 60 {
		if evaluate[bool](b, fmt.Sprintf(`document.activeElement.matches(%q)`, selector)) {
			b.press(keys)
			return
		}
		b.press(kb.Tab)
	}
	b.t.Fatalf("the keyboard cannot reach %s", selector)
}

// confirm presses a button, and then the main button of the dialog that it opens.
func (b *browser) confirm(selector string) {
	b.t.Helper()
	b.tabTo(selector, kb.Enter)
	b.tabTo("dialog .primary", kb.Enter)
}

func (b *browser) resize(width, height int) {
	b.t.Helper()
	testkit.Check(b.t, b.tab.Resize(width, height))
}

var screens = []struct {
	device        string
	width, height int
}{{"phone", 360, 720}, {"tablet", 920, 690}, {"desktop", 1200, 690}}

// look fails the test if the page does not fit one of the screens. It leaves the page on the last.
func (b *browser) look(name string) {
	t := b.t
	t.Helper()
	for _, screen := range screens {
		b.resize(screen.width, screen.height)
		overflow := evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`)
		if overflow > 0 {
			t.Errorf("%s is %d pixels too wide for a %s", name, overflow, screen.device)
		}
		if evaluate[bool](b, `[...document.querySelectorAll(".chart .label")].some(e => e.scrollWidth > e.clientWidth)`) {
			t.Errorf("the labels of a chart of %s overlap on a %s", name, screen.device)
		}
		if *screenshots != "" {
			b.savePictures(name + "-" + screen.device)
		}
	}
}

func (b *browser) savePictures(name string) {
	for _, scheme := range []string{"dark", "light"} {
		picture, err := b.tab.Picture(scheme)
		if errors.Is(err, errors.ErrUnsupported) {
			continue
		}
		testkit.Check(b.t, err)
		testkit.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
	}
}
