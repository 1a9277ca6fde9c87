package relay

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
)

// The two ways to give the URL. It has a password, so it is never an argument, which any user of the machine can read.
const (
	Variable = "UNLESS_OUTBOX_URL"
	Flag     = "--outbox-url-file"
)

// Address says where the database is, and how to sign in.
type Address struct{ config *pgx.ConnConfig }

// LoadAddress reads the URL from a file, or from the environment if path is empty. It returns nil if neither is given.
// Its errors quote nothing, not even the path, in case the URL was given in its place.
func LoadAddress(path string, readFile func(string) ([]byte, error)) (*Address, error) {
	source := Variable
	text, inEnvironment := os.LookupEnv(Variable)
	switch {
	case path == "" && !inEnvironment:
		return nil, nil
	case path != "" && inEnvironment:
		return nil, fmt.Errorf("keep only one of %s and %s", Flag, Variable)
	case path != "":
		data, err := readFile(path)
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
		if err != nil {
			return nil, fmt.Errorf("%s must name a file that holds the URL, and it cannot be read: %w", Flag, err)
		}
		source, text = Flag, string(data)
	}
	address, err := parseAddress(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return address, nil
}

func parseAddress(text string) (*Address, error) {
	switch {
	case text == "":
		// Taken for no outbox, it would let actions start ahead of their cancels.
		return nil, errors.New("it is empty; give the URL of the outbox's PostgreSQL database")
	case strings.ContainsAny(text, "\x00\r\n"):
		return nil, errors.New("the URL must be one line of UTF-8")
	}
	config, err := pgx.ParseConfig(text)
	if err != nil || hasOtherScheme(text) {
		return nil, errors.New("it is not a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE, " +
			"with any sign in the password percent-encoded, or it names a file that cannot be read")
	}
	return &Address{config: config}, nil
}

// hasOtherScheme finds a URL such as SQLAlchemy's, which pgx takes for a list of settings if it has a "=".
func hasOtherScheme(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && scheme != "postgres" && scheme != "postgresql" && !strings.Contains(scheme, "=")
}

// CheckNext refuses an address of other tables. The rows that are left in the present ones would be forgotten.
func (a *Address) CheckNext(next *Address) error {
	type place struct {
		host, database, schemas, options string
		port                             uint16
	}
	placeOf := func(c *pgx.ConnConfig) place {
		return place{c.Host, c.Database, c.RuntimeParams["search_path"], c.RuntimeParams["options"], c.Port}
	}
	if placeOf(a.config) != placeOf(next.config) {
		return fmt.Errorf("%s: another host, port, database or schema needs a restart", Flag)
	}
	return nil
}
