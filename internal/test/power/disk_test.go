//go:build power && linux

package power

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testkit"
)

const (
	imageBytes = 2 << 30
	// ext4 and XFS share this request. With this flag it drops all that is not on the disk, the journal's tail included.
	shutDownRequest   = 0x8004587D
	withoutTheJournal = 2
)

var fileSystems = []string{"ext4", "xfs"}

// disk is a file system in an image file. A cut does not tear sectors, or reorder a disk's own cache.
type disk struct {
	t           *testing.T
	image, root string
	mounted     bool
}

func newDisk(t *testing.T, fileSystem string) *disk {
	dir := t.TempDir()
	d := &disk{t: t, image: filepath.Join(dir, "image"), root: filepath.Join(dir, "root")}
	testkit.Check(t, os.Mkdir(d.root, 0o700))
	testkit.Check(t, os.WriteFile(d.image, nil, 0o600))
	testkit.Check(t, os.Truncate(d.image, imageBytes))
	d.call("mkfs."+fileSystem, "-q", d.image)
	t.Cleanup(d.unmount)
	d.mount()
	return d
}

func (d *disk) call(program string, arguments ...string) {
	d.t.Helper()
	output, err := exec.Command(program, arguments...).CombinedOutput()
	if err != nil {
		d.t.Fatalf("%s: %v: %s", program, err, output)
	}
}

// mount takes a loop device that the kernel frees with the mount.
func (d *disk) mount() {
	d.call("mount", "-o", "loop", d.image, d.root)
	d.mounted = true
}

func (d *disk) unmount() {
	if !d.mounted {
		return
	}
	var err error
	// A process that another test is starting holds a copy of every open file for a moment.
	testkit.Eventually(d.t, "nothing uses the disk", func() bool {
		err = unix.Unmount(d.root, 0)
		return !errors.Is(err, unix.EBUSY)
	})
	testkit.Check(d.t, err)
	d.mounted = false
}

// cutPower drops whatever has not been synced.
func (d *disk) cutPower() {
	// On a bare folder, the request would shut down the machine's own file system.
	if d.device(d.root) == d.device(d.image) {
		d.t.Fatalf("no image is mounted on %s", d.root)
	}
	root := testkit.Must(os.Open(d.root))(d.t)
	defer root.Close()
	testkit.Check(d.t, unix.IoctlSetPointerInt(int(root.Fd()), shutDownRequest, withoutTheJournal))
}

func (d *disk) device(path string) uint64 {
	var status unix.Stat_t
	testkit.Check(d.t, unix.Stat(path, &status))
	return status.Dev
}

// boot mounts the disk again, which replays its journal.
func (d *disk) boot() {
	d.unmount()
	d.mount()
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
	path := filepath.Join(d.root, "bystander")
	testkit.Check(d.t, os.WriteFile(path, []byte("of another program"), 0o600))
	d.writeBack(path)
}

// files returns the size of each file. It passes over what a running broker removes meanwhile.
func (d *disk) files() map[string]int64 {
	sizes := map[string]int64{}
	testkit.Check(d.t, filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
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
		fmt.Fprintf(&lines, "%9d %s\n", sizes[path], strings.TrimPrefix(path, d.root))
	}
	return lines.String()
}
