//go:build browser

package testbrowser

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/unless/unless/internal/test/testkit"
)

type firefoxTab struct {
	driver *bidi
	focus  *sync.Mutex
	id     string
}

func (f firefoxTab) Navigate(url string) error {
	return f.driver.call("browsingContext.navigate", object{"context": f.id, "url": url, "wait": "complete"}, nil)
}

// evaluation has a plain value, or the handle of an object.
type evaluation struct {
	Result struct {
		Value  json.RawMessage
		Handle string
	}
	ExceptionDetails *struct{ Text string }
}

func (f firefoxTab) Evaluate(script string) (json.RawMessage, error) {
	var got evaluation
	target := object{"context": f.id}
	params := object{"expression": script, "target": target, "awaitPromise": true, "resultOwnership": "root"}
	if err := f.driver.call("script.evaluate", params, &got); err != nil {
		return nil, err
	}
	if got.ExceptionDetails != nil {
		return nil, fmt.Errorf("the script threw %s", got.ExceptionDetails.Text)
	}
	if got.Result.Handle == "" {
		return got.Result.Value, nil
	}

	// The protocol has its own form for arrays and objects, so the page turns them into JSON.
	var text struct{ Result struct{ Value string } }
	err := f.driver.call("script.callFunction", object{
		"functionDeclaration": "JSON.stringify",
		"arguments":           []object{{"handle": got.Result.Handle}},
		"target":              target,
		"awaitPromise":        false,
	}, &text)
	return json.RawMessage(text.Result.Value), err
}

// webDriverKeys has the characters by which WebDriver names keys.
var webDriverKeys = map[string]string{
	kb.Backspace: "\ue003", kb.Tab: "\ue004", kb.Enter: "\ue006", kb.Escape: "\ue00c", kb.End: "\ue010", kb.Home: "\ue011",
	kb.ArrowLeft: "\ue012", kb.ArrowUp: "\ue013", kb.ArrowRight: "\ue014", kb.ArrowDown: "\ue015", kb.Delete: "\ue017",
}

func (f firefoxTab) Press(keys string) error {
	actions := []object{}
	for _, character := range keys {
		key := string(character)
		if named, ok := webDriverKeys[key]; ok {
			key = named
		}
		actions = append(actions, object{"type": "keyDown", "value": key}, object{"type": "keyUp", "value": key})
	}
	f.focus.Lock()
	defer f.focus.Unlock()
	if err := f.takeFocus(); err != nil {
		return err
	}
	return f.perform("key", actions)
}

// takeFocus gets the focus back from another window, or from the toolbar, where a Tab at the page's end leaves it.
// Without it, Enter does not press a button.
func (f firefoxTab) takeFocus() error {
	for deadline := time.Now().Add(testkit.Patience); time.Now().Before(deadline); {
		focused, err := f.Evaluate(`document.hasFocus() || (window.focus(), false)`)
		if err != nil || string(focused) == "true" {
			return err
		}
		if err := f.driver.call("browsingContext.activate", object{"context": f.id}, nil); err != nil {
			return err
		}
	}
	return errors.New("the page does not get the focus")
}

func (f firefoxTab) Click(x, y float64) error {
	err := f.perform("pointer", []object{
		{"type": "pointerMove", "x": x, "y": y},
		{"type": "pointerDown", "button": 0},
		{"type": "pointerUp", "button": 0},
	})
	// Without the release, the next click on this spot would count as a double click.
	return errors.Join(err, f.driver.call("input.releaseActions", object{"context": f.id}, nil))
}

func (f firefoxTab) perform(device string, actions []object) error {
	sources := []object{{"type": device, "id": device, "actions": actions}}
	return f.driver.call("input.performActions", object{"context": f.id, "actions": sources}, nil)
}

func (f firefoxTab) Resize(width, height int) error {
	viewport := object{"width": width, "height": height}
	return f.driver.call("browsingContext.setViewport", object{"context": f.id, "viewport": viewport}, nil)
}

func (f firefoxTab) Picture(scheme string) ([]byte, error) {
	if scheme != "light" {
		return nil, fmt.Errorf("the driver of Firefox cannot switch to %s: %w", scheme, errors.ErrUnsupported)
	}
	var picture struct{ Data []byte }
	err := f.driver.call("browsingContext.captureScreenshot", object{"context": f.id, "origin": "document"}, &picture)
	return picture.Data, err
}
