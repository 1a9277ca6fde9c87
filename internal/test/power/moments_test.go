//go:build power && linux

package power

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/unless/unless/internal/test/testkit"
)

// aimFor is how long a cut waits for its moment. It then comes anyway, and does not count as aimed.
// It is long, so that a busy machine has the time to work off its queue.
const aimFor = 30 * time.Second

// moment is a change to the broker's files, just after which a power cut is most likely to do harm.
type moment struct {
	name string
	// folders is a pattern under the broker's streams, and file one for a name in those folders.
	folders, file string
	// change is a mask of inotify events.
	change uint32
	// lanes bring the moment about sooner.
	lanes []lane
	// lull does so by ending the load.
	lull bool
	// firstWrite goes on until the file has some content.
	firstWrite bool
	// writeBack puts the changed file on the disk before the cut, ahead of all that is still unsynced.
	writeBack bool
}

var moments = []moment{
	{
		name:    "a log's index.db is written",
		folders: "*_LOG_*/msgs", file: "index.db", change: unix.IN_CLOSE_WRITE, writeBack: true,
	}, {
		name:    "the queue empties",
		folders: "*_DUE/msgs", file: "*.blk", change: unix.IN_DELETE, lull: true,
	}, {
		name:    "a log begins a block",
		folders: "*_LOG_*/msgs", file: "*.blk", change: unix.IN_CREATE, lanes: []lane{blockFillingLane},
	}, {
		name:    "a log's new block gets ahead of the old",
		folders: "*_LOG_*/msgs", file: "*.blk", change: unix.IN_CREATE, lanes: []lane{blockFillingLane},
		firstWrite: true, writeBack: true,
	}, {
		name:    "metadata is half rewritten",
		folders: "*_LOG_0", file: "meta.inf", change: unix.IN_MOVED_TO, lanes: []lane{metadataLane},
	},
}

// awaitFirstWrite is like awaitChange, for a file that has just been made.
func awaitFirstWrite(p *process, path string) (changed string) {
	p.freeze()
	if testkit.Must(os.Stat(path))(p.t).Size() > 0 {
		return path
	}
	return awaitChange(p, filepath.Dir(path), filepath.Base(path), unix.IN_MODIFY)
}

// awaitChange lets the process run until a file changes, and returns that file, or "" if none does in time.
// The caller must then freeze the process.
func awaitChange(p *process, folderPattern, filePattern string, change uint32) (changed string) {
	t := p.t
	descriptor := testkit.Must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))(t)
	events := os.NewFile(uintptr(descriptor), "inotify")
	defer events.Close()
	// The kernel itself stops the process at each event. By the time that the test had woken to do so, the moment would be over.
	testkit.Must(unix.FcntlInt(uintptr(descriptor), unix.F_SETOWN, p.cmd.Process.Pid))(t)
	testkit.Must(unix.FcntlInt(uintptr(descriptor), unix.F_SETSIG, int(unix.SIGSTOP)))(t)
	testkit.Must(unix.FcntlInt(uintptr(descriptor), unix.F_SETFL, unix.O_NONBLOCK|unix.O_ASYNC))(t)

	folders := map[int32]string{}
	for _, folder := range testkit.Must(filepath.Glob(folderPattern))(t) {
		watch, err := unix.InotifyAddWatch(descriptor, folder, change)
		if errors.Is(err, unix.ENOENT) {
			continue // A purge is replacing the folder.
		}
		testkit.Check(t, err)
		folders[int32(watch)] = folder
	}

	testkit.Check(t, events.SetReadDeadline(time.Now().Add(aimFor)))
	for buffer := make([]byte, 4096); ; {
		p.signal(syscall.SIGCONT)
		size, err := events.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return ""
		}
		testkit.Check(t, err)
		for unread := bytes.NewBuffer(buffer[:size]); unread.Len() > 0; {
			var event unix.InotifyEvent
			testkit.Check(t, binary.Read(unread, binary.NativeEndian, &event))
			name := unix.ByteSliceToString(unread.Next(int(event.Len)))
			if testkit.Must(filepath.Match(filePattern, name))(t) {
				return filepath.Join(folders[event.Wd], name)
			}
		}
	}
}
