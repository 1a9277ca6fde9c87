//go:build browser

// Package testbrowser gives a test a tab of Chromium or Firefox. Neither reaches any host but loopback.
//
// Starting a browser costs more than most tests do, so the tests that run at one time share its process.
// Each tab has its own cookies, storage and zone.
package testbrowser

import (
	"encoding/json"
	"sync"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

// Tab is one page. The test fails if the page throws, and in Chromium if it breaks its content security policy.
type Tab interface {
	// Navigate waits until the page has loaded. A change of the fragment alone keeps the document.
	Navigate(url string) error
	// Evaluate gives the value of a script's last statement, and waits for it if it is a promise.
	Evaluate(script string) (json.RawMessage, error)
	// Press types text, in which the constants of chromedp's package kb stand for keys.
	Press(keys string) error
	// Click presses the mouse at a point of the viewport.
	Click(x, y float64) error
	Resize(width, height int) error
	// Picture gives the whole page as a PNG, in the colour scheme "light" or "dark".
	Picture(scheme string) ([]byte, error)
}

// process is a browser that is running.
type process interface {
	open(t testing.TB, zone string) Tab
	stop() error
}

// Browser starts with its first tab, and stops with its last.
type Browser struct {
	start func() (process, error)

	mu      sync.Mutex
	running process
	tabs    int
}

// The browsers that must be on the PATH, as chromium-headless-shell and firefox-esr.
var (
	Chromium = &Browser{start: startChromium}
	Firefox  = &Browser{start: startFirefox}
)

// Open gives a tab whose local time is that of the zone. It is closed when the test ends.
func (b *Browser) Open(t testing.TB, zone string) Tab {
	t.Helper()
	running := testkit.Must(b.acquire())(t)
	t.Cleanup(func() { testkit.Check(t, b.release()) })
	return running.open(t, zone)
}

func (b *Browser) acquire() (process, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tabs == 0 {
		started, err := b.start()
		if err != nil {
			return nil, err
		}
		b.running = started
	}
	b.tabs++
	return b.running, nil
}

func (b *Browser) release() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tabs--
	if b.tabs > 0 {
		return nil
	}
	return b.running.stop()
}
