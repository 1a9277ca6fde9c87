package relay

import (
	"context"
	"crypto/tls"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	maxConnections = 4
	// connectionLife is how soon a new password is in use, if the database lets old connections stay.
	connectionLife = 5 * time.Minute
)

// openPool connects only when it is used, each time with the latest address.
func openPool(latest func() *Address) *sql.DB {
	db := sql.OpenDB(connector{latest})
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	db.SetConnMaxLifetime(connectionLife)
	return db
}

type connector struct{ latest func() *Address }

func (connector) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := stdlib.GetConnector(*c.latest().config).Connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to the database: %s", whyNotConnected(err))
	}
	return conn, nil
}

// whyNotConnected has none of the error's text, which quotes the URL's parts. If a sign in the password
// was not percent-encoded, some of the password is in those.
func whyNotConnected(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return whyRefused(refusal.Code)
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its host name was not found"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted; check sslmode and sslrootcert"
	}
	if number, ok := errors.AsType[syscall.Errno](err); ok {
		return number.Error()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return "it did not answer in time"
	case strings.Contains(strings.ToLower(err.Error()), "tls"):
		return "TLS could not be set up; check sslmode"
	default:
		return "it did not answer as PostgreSQL does; check the host and the port"
	}
}

func whyRefused(sqlState string) string {
	switch sqlState {
	case "28P01":
		return "it refused the user or the password"
	case "28000":
		return "it does not know the user, or does not let it in from here"
	case "3D000":
		return "the server has no database of that name"
	case "42501":
		return "the user may not connect to it"
	case "42704":
		return "the URL has a parameter that PostgreSQL does not know; a schema is given as search_path"
	case "53300":
		return "it has too many connections"
	case "57P03":
		return "it is starting or stopping"
	default:
		return fmt.Sprintf("it refused with the code %.5q, and its log says why", sqlState)
	}
}
