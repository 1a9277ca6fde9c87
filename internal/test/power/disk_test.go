//go:build power && linux

package power

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testdisk"
	"github.com/unless/unless/internal/test/testkit"
)

const imageBytes = 2 << 30

var fileSystems = []string{"ext4", "xfs"}

// disk can also write files back before a cut, as the kernel may.
type disk struct {
	*testdisk.Disk
	t *testing.T
}

func newDisk(t *testing.T, fileSystem string) *disk {
	return &disk{Disk: testdisk.New(t, fileSystem, imageBytes), t: t}
}

// writeBack puts a file on the disk, as the kernel may do at any time without being asked.
func (d *disk) writeBack(path string) {
	file := testkit.Must(os.Open(path))(d.t)
	defer file.Close()
	testkit.Check(d.t, file.Sync())
}

// writeBackAllBut writes a file back up to its last bytes, as if the power had failed while the kernel was at it.
// That lasts only with a commit of the journal.
func (d *disk) writeBackAllBut(path string, lastBytes int64) {
	file := testkit.Must(os.Open(path))(d.t)
	defer file.Close()
	length := testkit.Must(file.Stat())(d.t).Size() - lastBytes
	if length > 0 {
		testkit.Check(d.t, unix.SyncFileRange(int(file.Fd()), 0, length, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT))
	}
}

// commitJournal makes new names, renames and removals last, but not what was written to files.
// A file system does so every few seconds, and whenever any program syncs.
func (d *disk) commitJournal() {
	path := filepath.Join(d.Root, "bystander")
	testkit.Check(d.t, os.WriteFile(path, []byte("of another program"), 0o600))
	d.writeBack(path)
}

// files returns the size of each file. It passes over what a running broker removes meanwhile.
func (d *disk) files() map[string]int64 {
	sizes := map[string]int64{}
	testkit.Check(d.t, filepath.WalkDir(d.Root, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err == nil && info.Mode().IsRegular() {
			sizes[path] = info.Size()
		}
		return err
	}))
	return sizes
}

// listing is for the report of a failure.
func (d *disk) listing() string {
	var lines strings.Builder
	sizes := d.files()
	for _, path := range slices.Sorted(maps.Keys(sizes)) {
		fmt.Fprintf(&lines, "%9d %s\n", sizes[path], strings.TrimPrefix(path, d.Root))
	}
	return lines.String()
}
