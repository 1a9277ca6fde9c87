//go:build browser

package testbrowser

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/unless/unless/internal/test/testkit"
)

type chromium struct {
	ctx  context.Context
	kill func()
}

func startChromium() (process, error) {
	// This build is Chromium without its toolbars and services, which take more processor time than the pages do.
	path, err := exec.LookPath("chromium-headless-shell")
	if err != nil {
		return nil, fmt.Errorf("this test needs chromium-headless-shell on the PATH: %w", err)
	}
	// With no folder given, chromedp makes a fresh profile and removes it.
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path),
		chromedp.WSURLReadTimeout(testkit.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// A name under .example stands for a host that, unlike localhost, is not trustworthy.
		chromedp.Flag("host-resolver-rules", "MAP *.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	}
	for _, name := range []string{
		"headless", "hide-scrollbars", "disable-gpu", "disable-quic", "no-first-run", "no-proxy-server",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, stopProcess := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeFirstTab := chromedp.NewContext(ctx)
	kill := func() {
		closeFirstTab()
		stopProcess()
	}
	if err := chromedp.Do(ctx); err != nil {
		kill()
		return nil, err
	}
	return &chromium{ctx: ctx, kill: kill}, nil
}

func (c *chromium) stop() error {
	defer c.kill()
	// Debian's program is a script that starts the browser, and a kill would end only the script.
	ctx, cancel := context.WithTimeout(c.ctx, testkit.Patience)
	defer cancel()
	return chromedp.Cancel(ctx)
}

func (c *chromium) open(t testing.TB, zone string) Tab {
	ctx, stopTimer := context.WithTimeout(c.ctx, 5*testkit.Patience)
	ctx, closeTab := chromedp.NewContext(ctx, chromedp.WithNewBrowserContext())
	var console sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stopTimer()
		console.Wait()
	})
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the page's console: %s", message)
			}
		}
	})
	// Only one window could have the real focus.
	focused := emulation.SetFocusEmulationEnabledParams{Enabled: true}
	testkit.Must(chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, focused))(t)
	local := emulation.SetTimezoneOverrideParams{TimezoneID: zone}
	testkit.Must(chromedp.Call(ctx, emulation.SetTimezoneOverride, local))(t)
	return chromiumTab{ctx}
}

type chromiumTab struct{ ctx context.Context }

func (c chromiumTab) Navigate(url string) error { return chromedp.Do(c.ctx, chromedp.Navigate(url)) }

func (c chromiumTab) Evaluate(script string) (json.RawMessage, error) {
	return chromedp.Run(c.ctx, chromedp.Evaluate[[]byte](script, chromedp.EvalAwaitPromise))
}

func (c chromiumTab) Press(keys string) error { return chromedp.Do(c.ctx, chromedp.KeyEvent(keys)) }

func (c chromiumTab) Click(x, y float64) error {
	return chromedp.Do(c.ctx, chromedp.MouseClickXY(x, y))
}

func (c chromiumTab) Resize(width, height int) error {
	return chromedp.Do(c.ctx, chromedp.EmulateViewport(int64(width), int64(height)))
}

func (c chromiumTab) Picture(scheme string) ([]byte, error) {
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(c.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	if err != nil {
		return nil, err
	}
	return chromedp.Run(c.ctx, chromedp.FullScreenshot(100))
}
