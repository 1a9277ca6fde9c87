package testdisk

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testkit"
)

const (
	// ext4 and XFS share this request. With this flag it drops all that is not on the disk, the journal's tail included.
	shutDownRequest   = 0x8004587D
	withoutTheJournal = 2
	unmountAgain      = 5 * time.Millisecond
)

// Disk is a file system in an image file. A cut does not tear sectors, or reorder a disk's own cache.
// One goroutine at a time may use it.
type Disk struct {
	// Image is the file, and Root is where it is mounted.
	Image, Root string

	fileSystem string
	size       int64
	options    []string
	mounted    bool
}

// New mounts an empty file system, "ext4" or "xfs", until the test ends. The image is sparse.
// The options are those of mount.
func New(t testing.TB, fileSystem string, size int64, options ...string) *Disk {
	t.Helper()
	if !isIsolated() {
		t.Fatal("this test mounts file systems in a namespace of its own, so it needs root")
	}
	dir := t.TempDir()
	d := &Disk{
		Image: filepath.Join(dir, "image"), Root: filepath.Join(dir, "root"),
		fileSystem: fileSystem, size: size, options: append([]string{"loop"}, options...),
	}
	testkit.Check(t, os.Mkdir(d.Root, 0o700))
	t.Cleanup(func() { testkit.Check(t, d.Unmount()) })
	testkit.Check(t, d.Replace())
	return d
}

// Replace mounts an empty file system in place of the present one.
func (d *Disk) Replace() error {
	if err := d.Unmount(); err != nil {
		return err
	}
	// The kernel may still hold the old image for a moment, so the new one is another file.
	if err := os.RemoveAll(d.Image); err != nil {
		return err
	}
	if err := os.WriteFile(d.Image, nil, 0o600); err != nil {
		return err
	}
	if err := os.Truncate(d.Image, d.size); err != nil {
		return err
	}
	if err := call("mkfs."+d.fileSystem, "-q", d.Image); err != nil {
		return err
	}
	return d.mount()
}

// CutPower drops whatever has not been synced. Freeze the programs that use the disk first, and kill them afterwards.
func (d *Disk) CutPower() error {
	var root, image unix.Stat_t
	if err := errors.Join(unix.Stat(d.Root, &root), unix.Stat(d.Image, &image)); err != nil {
		return err
	}
	// On a bare folder, the request would shut down the machine's own file system.
	if root.Dev == image.Dev {
		return fmt.Errorf("no image is mounted on %s", d.Root)
	}
	folder, err := os.Open(d.Root)
	if err != nil {
		return err
	}
	defer folder.Close()
	return unix.IoctlSetPointerInt(int(folder.Fd()), shutDownRequest, withoutTheJournal)
}

// Boot mounts the disk again, which replays its journal.
func (d *Disk) Boot() error {
	if err := d.Unmount(); err != nil {
		return err
	}
	return d.mount()
}

// mount takes a loop device that the kernel frees with the mount.
func (d *Disk) mount() error {
	err := call("mount", "-o", strings.Join(d.options, ","), d.Image, d.Root)
	d.mounted = err == nil
	return err
}

// Unmount does nothing if the disk is not mounted.
func (d *Disk) Unmount() error {
	for began := time.Now(); d.mounted; time.Sleep(unmountAgain) {
		err := unix.Unmount(d.Root, 0)
		// A process that another test is starting holds a copy of every open file for a moment.
		if errors.Is(err, unix.EBUSY) && time.Since(began) < testkit.Patience {
			continue
		}
		if err != nil {
			return fmt.Errorf("unmount %s: %w", d.Root, err)
		}
		d.mounted = false
	}
	return nil
}

func call(program string, arguments ...string) error {
	output, err := exec.Command(program, arguments...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}
