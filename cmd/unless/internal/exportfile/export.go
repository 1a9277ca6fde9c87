package exportfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/internal/export"
)

// Export writes what is pending to a file, or to standard output if the path is "-". The kind may be empty.
func Export(ctx context.Context, con *console.Console, server *client.Client, path, kind string) error {
	var sum *summary
	fetch := func(to io.Writer) (err error) {
		sum, err = download(ctx, server, kind, to)
		return err
	}
	var err error
	if path == "-" {
		err = fetch(con.Stdout)
	} else {
		err = writeWhole(path, fetch)
	}
	if err != nil {
		return err
	}
	sum.note(con)
	if path == "-" {
		con.Notef("Exported %s.", sum)
	} else {
		err = con.Answer(sum, "", func() { con.Printf("Exported %s to %s.", sum, path) })
	}
	if sum.LeftOut[export.OmitDamaged]+sum.LeftOut[export.OmitHeld] > 0 {
		return errors.New("the export has all that could be read, but the log may lack records; unless stats says why")
	}
	return err
}

func download(ctx context.Context, server *client.Client, kind string, to io.Writer) (*summary, error) {
	body, err := server.Export(ctx, kind)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	out := bufio.NewWriter(to)
	sum, err := read(body, func(l line) error {
		_, err := fmt.Fprintf(out, "%s\n", l.text)
		return err
	})
	if err != nil {
		return nil, err
	}
	if sum.rows() != sum.written {
		return nil, fmt.Errorf("the server sent %d rows, but %d arrived", sum.written, sum.rows())
	}
	return sum, out.Flush()
}

// writeWhole never leaves a part of a file under its name. Only its owner may read it, as payloads are not encrypted.
func writeWhole(path string, write func(io.Writer) error) error {
	if err := checkReplaceable(path); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// checkReplaceable lets an export replace an earlier one, but no other file.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		// A rename would put a file in the place of a device, a pipe or a link.
		return fmt.Errorf("%s is not a plain file; name one, or leave it out to write to standard output", path)
	case info.Size() == 0:
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if !Begins(bufio.NewReader(file)) {
		return fmt.Errorf("%s exists and is not an export, so it is not replaced", path)
	}
	return nil
}
