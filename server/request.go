package server

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
	"github.com/unless/unless/internal/wire/decode"
)

// readBody fills the struct that request points to from a body of at most limit bytes, and checks that the caller may send it.
func readBody(w http.ResponseWriter, r *http.Request, limit int64, request any) error {
	body, err := readBytes(w, r, limit)
	if err != nil {
		return err
	}
	if err := decode.Body(body, request); err != nil {
		return err
	}
	return checkBody(grantOf(r.Context()), request)
}

// readBytes returns a body of at most limit bytes, unless the caller's token was withdrawn while it came.
func readBytes(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, error) {
	tooLarge := func() error {
		closeAfterAnswer(w, r)
		return newProblem(http.StatusRequestEntityTooLarge, wire.CodeTooLarge,
			"body is too large: the limit is %d bytes, and 256 KiB for a payload", limit)
	}
	if r.ContentLength > limit {
		return nil, tooLarge()
	}
	interrupt := func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) }
	body, err := bodyShareOf(r).read(r.Context(), io.LimitReader(r.Body, limit+1), interrupt)
	switch {
	case errors.Is(err, errNoRoom):
		closeAfterAnswer(w, r)
		return nil, unavailable("the bodies of requests fill the %d MiB that they share, and nothing was written; send it again",
			maxBodiesBytes>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		closeAfterAnswer(w, r)
		return nil, newProblem(http.StatusRequestTimeout, wire.CodeTimeout, "body came too slowly, and nothing was written; send it again")
	case err != nil:
		return nil, input.Refuse("body", "could not be read: %v", err)
	case int64(len(body)) > limit:
		return nil, tooLarge()
	}
	return body, checkInForce(r.Context())
}

// closeAfterAnswer makes a refusal quick: net/http would otherwise wait for the rest of the body first.
func closeAfterAnswer(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 && r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
}

// checkQuery refuses what [url.URL.Query] would drop or a handler would overlook.
func checkQuery(rawQuery string, known []string, repeatable string) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return input.Refuse("query", "cannot be read: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch values := query[name]; {
		case !slices.Contains(known, name):
			return decode.Unknown("query parameter", name, known)
		case len(values) > 1 && name != repeatable:
			return input.Refuse(name, "is given twice")
		case !utf8.ValidString(values[0]):
			return input.Refuse(name, "is not valid UTF-8")
		}
	}
	return nil
}
