//go:build browser

package testbrowser

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
)

//go:embed firefox.js
var preferences string

type firefox struct {
	profile string
	proxy   *httptest.Server
	program *exec.Cmd
	driver  *bidi
	tests   sync.Map // a tab's id to its test
	// focus is held by a tab that takes the keyboard's focus, which only one can have.
	focus sync.Mutex
}

func startFirefox() (process, error) {
	profile, err := os.MkdirTemp("", "firefox")
	if err != nil {
		return nil, err
	}
	f := &firefox{profile: profile, proxy: httptest.NewServer(http.NotFoundHandler())}
	if err := f.launch(); err != nil {
		return nil, errors.Join(err, f.stop())
	}
	return f, nil
}

func (f *firefox) launch() error {
	const ports = `user_pref("network.proxy.http_port", %[1]d); user_pref("network.proxy.ssl_port", %[1]d);`
	all := preferences + fmt.Sprintf(ports, f.proxy.Listener.Addr().(*net.TCPAddr).Port)
	if err := os.WriteFile(filepath.Join(f.profile, "user.js"), []byte(all), 0o600); err != nil {
		return err
	}
	program := exec.Command("firefox-esr", "--headless", "--no-remote", "--profile", f.profile, "--remote-debugging-port=0")
	program.Env = append(os.Environ(), "HOME="+f.profile, "MOZ_CRASHREPORTER_DISABLE=1", "MOZ_DISABLE_NONLOCAL_CONNECTIONS=1")
	if err := program.Start(); err != nil {
		return fmt.Errorf("this test needs firefox-esr on the PATH: %w", err)
	}
	f.program = program

	address, err := f.awaitAddress()
	if err != nil {
		return err
	}
	f.driver, err = dial(address, f.onLog)
	if err != nil {
		return err
	}
	if err := f.driver.call("session.new", object{"capabilities": object{}}, nil); err != nil {
		return err
	}
	return f.driver.call("session.subscribe", object{"events": []string{"log.entryAdded"}}, nil)
}

// awaitAddress reads where the driver listens, which Firefox writes to its profile.
func (f *firefox) awaitAddress() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*testkit.Patience)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		var server struct {
			Port int `json:"ws_port"`
		}
		text, err := os.ReadFile(filepath.Join(f.profile, "WebDriverBiDiServer.json"))
		if err == nil && json.Unmarshal(text, &server) == nil {
			return fmt.Sprintf("ws://127.0.0.1:%d/session", server.Port), nil
		}
	}
	return "", errors.New("the driver of Firefox did not start")
}

func (f *firefox) onLog(params json.RawMessage) {
	var entry struct {
		Type, Level, Text string
		Source            struct{ Context string }
	}
	if json.Unmarshal(params, &entry) != nil || entry.Type != "javascript" || entry.Level != "error" {
		return
	}
	if t, ok := f.tests.Load(entry.Source.Context); ok {
		t.(testing.TB).Errorf("the page's console: %s", entry.Text)
	}
}

func (f *firefox) stop() error {
	if f.driver != nil {
		f.driver.close()
	}
	if f.program != nil {
		_ = f.program.Process.Kill()
		_ = f.program.Wait()
	}
	f.proxy.Close()
	return os.RemoveAll(f.profile)
}

func (f *firefox) open(t testing.TB, zone string) Tab {
	var made struct{ UserContext, Context string }
	testkit.Check(t, f.driver.call("browser.createUserContext", object{}, &made))
	user := made.UserContext
	t.Cleanup(func() {
		defer f.tests.Delete(made.Context)
		testkit.Check(t, f.driver.call("browser.removeUserContext", object{"userContext": user}, nil))
	})
	local := object{"timezone": zone, "userContexts": []string{user}}
	testkit.Check(t, f.driver.call("emulation.setTimezoneOverride", local, nil))
	f.focus.Lock()
	defer f.focus.Unlock()
	// A tab behind another would be hidden, and a hidden page does not refresh.
	testkit.Check(t, f.driver.call("browsingContext.create", object{"type": "window", "userContext": user}, &made))
	f.tests.Store(made.Context, t)
	return firefoxTab{driver: f.driver, focus: &f.focus, id: made.Context}
}
