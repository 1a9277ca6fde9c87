package embedded

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// How the server lays out a stream's folder.
const (
	blocksFolder = "msgs"
	blockSuffix  = ".blk"
)

// How often, and for how long, a file is asked for while the process has no file descriptor to spare.
const (
	openAgainAfter = 10 * time.Millisecond
	openPatience   = time.Minute
)

// patiently outlasts a shortage of file descriptors, such as a flood of connections makes. A round that failed
// would stop the broker.
func patiently[T any](open func(path string) (T, error), path string) (T, error) {
	for deadline := time.Now().Add(openPatience); ; time.Sleep(openAgainAfter) {
		opened, err := open(path)
		isShortage := errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
		if !isShortage || time.Now().After(deadline) {
			return opened, err
		}
	}
}

func streamsDir(dataDir string) string { return filepath.Join(dataDir, "jetstream", "$G", "streams") }

func blockPath(dir string, number int) string {
	return filepath.Join(dir, strconv.Itoa(number)+blockSuffix)
}

// listBlocks returns the numbers of the blocks in a folder, oldest first.
func listBlocks(dir string) ([]int, error) {
	entries, err := patiently(os.ReadDir, dir)
	var numbers []int
	for _, entry := range entries {
		name, isBlock := strings.CutSuffix(entry.Name(), blockSuffix)
		number, err := strconv.Atoi(name)
		if isBlock && err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// syncIfThere syncs a file or a folder, unless it has been removed.
func syncIfThere(path string) error {
	if runtime.GOOS == "windows" {
		return nil // It syncs no folder, and nothing that is open only for reading. There the server syncs each write.
	}
	file, err := patiently(os.Open, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// writeSynced makes or replaces a file, and returns once it is on disk.
func writeSynced(path string, content []byte) error {
	create := func(path string) (*os.File, error) {
		return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	file, err := patiently(create, path)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Sync(), file.Close(), syncIfThere(filepath.Dir(path)))
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
