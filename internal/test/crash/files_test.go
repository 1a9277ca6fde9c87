package crash

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/unless/unless/internal/test/testkit"
)

// walkFiles passes over what a running broker removes meanwhile.
func walkFiles(t testing.TB, dir string, each func(path string, entry fs.DirEntry) error) {
	t.Helper()
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = each(path, entry)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
}

// secretOf returns text that can be found again in raw bytes.
func secretOf(key string) string { return "secret[" + key + "]" }

var secretPattern = regexp.MustCompile(`secret\[([a-z0-9-]+)\]`)

// secretsIn counts the copies of each key's secret in the folder's files.
func secretsIn(t testing.TB, dir string) map[string]int {
	t.Helper()
	copies := map[string]int{}
	walkFiles(t, dir, func(path string, _ fs.DirEntry) error {
		content, err := os.ReadFile(path)
		for _, match := range secretPattern.FindAllSubmatch(content, -1) {
			copies[string(match[1])]++
		}
		return err
	})
	return copies
}

func bytesIn(t testing.TB, dir string) (total int64) {
	t.Helper()
	walkFiles(t, dir, func(_ string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err == nil {
			total += info.Size()
		}
		return err
	})
	return total
}
