package backupfile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sample has a record in the first and the last of three shards. Its manifest promises so many in the first.
func sample(t *testing.T, promised uint64) []byte {
	var file bytes.Buffer
	w := NewWriter(&file)
	must(t, w.Waiting(1))
	must(t, w.Begin(Manifest{ID: "x", Shards: []Shard{{Records: promised}, {}, {Records: 1}}}))
	for _, shard := range []int{0, 2} {
		must(t, w.Add(shard, &Message{Subject: "a.b", Seq: 1, Time: 2, Content: []byte("headbody"), HeaderBytes: 4}))
	}
	must(t, w.End())
	return file.Bytes()
}

func check(file []byte) error {
	r, err := NewReader(bytes.NewReader(file), nil)
	if err != nil {
		return err
	}
	return r.Check(func(uint64) error { return nil })
}

func TestEveryCutAndEveryChangedByteIsFound(t *testing.T) {
	whole := sample(t, 1)
	must(t, check(whole))
	for at := range whole {
		if err := check(whole[:at]); !errors.Is(err, ErrCutShort) {
			t.Fatalf("cut at byte %d: %v", at, err)
		}
		changed := slices.Clone(whole)
		changed[at] ^= 0x10
		if check(changed) == nil {
			t.Fatalf("a change of byte %d was not found", at)
		}
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	whole := sample(t, 1)
	for name, refusal := range map[string]struct {
		file []byte
		want error
	}{
		"more after the end": {append(slices.Clone(whole), 0), ErrDamaged},
		"a record too few":   {sample(t, 2), ErrDamaged},
		"a newer version":    {bytes.Replace(whole, []byte("backup 1"), []byte("backup 2"), 1), ErrNewer},
		"other text":         {[]byte("kind,key\n"), ErrNotBackup},
		"one long line":      {make([]byte, 1<<20), ErrNotBackup},
	} {
		if err := check(refusal.file); !errors.Is(err, refusal.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAReaderLearnsWhyTheWriterGaveUp(t *testing.T) {
	var file bytes.Buffer
	w := NewWriter(&file)
	must(t, w.Begin(Manifest{}))
	w.Fail(errors.New("the broker left"))
	if failure, ok := errors.AsType[*FailureError](check(file.Bytes())); !ok || failure.Reason != "the broker left" {
		t.Fatalf("got %v", failure)
	}
}

func TestSaveKeepsWhatWasThereUnlessItSucceeds(t *testing.T) {
	dir := t.TempDir()
	path, whole := filepath.Join(dir, "b"), sample(t, 1)
	writing := func(data []byte, result error) func(io.Writer) error {
		return func(to io.Writer) error {
			_, err := to.Write(data)
			return errors.Join(err, result)
		}
	}
	must(t, Save(path, writing(whole[:20], nil)))
	must(t, Save(path, writing(whole, nil)))
	if err := Save(path, writing(whole[:20], io.ErrClosedPipe)); !errors.Is(err, io.ErrClosedPipe) {
		t.Fatalf("got %v", err)
	}
	kept, err := os.ReadFile(path)
	must(t, err)
	entries, err := os.ReadDir(dir)
	must(t, err)
	if !bytes.Equal(kept, whole) || len(entries) != 1 {
		t.Fatalf("%d bytes are kept, among %v", len(kept), entries)
	}

	must(t, os.WriteFile(path, []byte("a letter"), 0o600))
	if err := Save(path, writing(whole, nil)); err == nil || !strings.Contains(err.Error(), "not a backup") {
		t.Fatalf("got %v", err)
	}
}
