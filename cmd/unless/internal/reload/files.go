package reload

import (
	"errors"
	"io"
	"maps"
	"os"
)

const maxFileBytes = 1 << 20

var (
	errTooLarge   = errors.New("the file is over 1 MiB")
	errNotRegular = errors.New("it is not a regular file, and a pipe is read only at the start")
)

// Read returns a file's content, and has the file watched.
type Read func(path string) ([]byte, error)

// content is what one read of a file gave.
type content struct {
	data string
	err  error
}

func (c content) equal(other content) bool {
	if c.err != nil && other.err != nil {
		return c.err.Error() == other.err.Error()
	}
	return c.err == nil && other.err == nil && c.data == other.data
}

// snapshot has files by path. Contents are compared, and not times, so that it makes
// no difference whether a file is written over, renamed, or swapped by a symbolic link.
type snapshot map[string]content

func (s snapshot) equal(other snapshot) bool { return maps.EqualFunc(s, other, content.equal) }

// disk reads files.
type disk struct {
	// pipes has what was not a regular file at the start. A second read would give nothing, or wait for ever.
	pipes   snapshot
	started bool
}

func (d *disk) read(path string) content {
	if kept, ok := d.pipes[path]; ok {
		return kept
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return content{err: err}
	case info.Mode().IsRegular():
		return readBounded(path)
	case d.started:
		return content{err: errNotRegular}
	}
	d.pipes[path] = readBounded(path)
	return d.pipes[path]
}

// through reads from a snapshot, and adds to it the files that it lacks.
func (d *disk) through(files snapshot) Read {
	return func(path string) ([]byte, error) {
		if _, ok := files[path]; !ok {
			files[path] = d.read(path)
		}
		return []byte(files[path].data), files[path].err
	}
}

func readBounded(path string) content {
	file, err := os.Open(path)
	if err != nil {
		return content{err: err}
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return content{err: err}
	case len(data) > maxFileBytes:
		return content{err: errTooLarge}
	}
	return content{data: string(data)}
}
