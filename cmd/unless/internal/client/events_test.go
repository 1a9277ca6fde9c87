package client

import (
	"errors"
	"io"
	"strings"
	"testing"
)

const twoEvents = "id: 0\n\n: comment\n\nid: 1\ndata: {\"key\":\"a\"}\n\nevent: other\ndata: x\n\nid: 2\r\ndata: {\"key\":\r\ndata: \"b\"}\r\n\r\n"

func TestStreamCutAnywhereResumesAfterItsLastWholeEvent(t *testing.T) {
	keysAt := map[string]string{"start": "", "0": "", "1": "a", "2": "ab"}
	for cut := range len(twoEvents) + 1 {
		stream, keys := newStream(io.NopCloser(strings.NewReader(twoEvents[:cut])), "start"), ""
		event, err := stream.Next()
		for ; err == nil; event, err = stream.Next() {
			keys += event.Key
		}
		if !errors.Is(err, ErrNoAnswer) || keys != keysAt[stream.Cursor] || cut == len(twoEvents) && keys != "ab" {
			t.Errorf("cut at %d: keys %q, cursor %q, %v", cut, keys, stream.Cursor, err)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add(twoEvents)
	f.Fuzz(func(t *testing.T, text string) {
		stream := newStream(io.NopCloser(strings.NewReader(text)), "")
		for range strings.Count(text, "data") + 1 {
			if _, err := stream.Next(); err != nil {
				return
			}
		}
		t.Fatal("more events came than were sent")
	})
}
