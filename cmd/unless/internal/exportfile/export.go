package exportfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/unless/unless/cmd/unless/internal/client"
	"github.com/unless/unless/cmd/unless/internal/console"
	"github.com/unless/unless/internal/export"
	"github.com/unless/unless/internal/wholefile"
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
		err = wholefile.Save(path, wholefile.Format{Name: "an export", Begins: Begins}, fetch)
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
