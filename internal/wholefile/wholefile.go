// Package wholefile saves a file so that no part of it is ever found under its name.
package wholefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Format is a sort of file.
type Format struct {
	// Name is for errors, such as "a backup".
	Name string
	// Begins reports whether a file has this format.
	Begins func(*bufio.Reader) bool
}

// Save gives write a private file beside path, and renames that to path only once it is whole and on disk.
// It replaces an earlier file of the same format, but no other.
func Save(path string, format Format, write func(io.Writer) error) error {
	if err := checkReplaceable(path, format); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	partial, err := os.CreateTemp(dir, "."+filepath.Base(path)+".partial-*")
	if err != nil {
		return err
	}
	err = write(partial)
	if err == nil {
		err = partial.Sync()
	}
	err = errors.Join(err, partial.Close())
	if err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return syncFolder(dir)
}

func checkReplaceable(path string, format Format) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		// A rename would put a file in the place of a device, a pipe or a link.
		return fmt.Errorf("%s is not a plain file", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !format.Begins(bufio.NewReader(file)) {
		return fmt.Errorf("%s exists and is not %s, so it is not replaced", path, format.Name)
	}
	return nil
}

func syncFolder(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // It cannot sync a folder.
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
