// Package client calls the HTTP API for the command line.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/unless/unless/cmd/unless/internal/exit"
	"github.com/unless/unless/internal/wire"
)

// DefaultAddress is where a server listens, and where a client looks for it, unless a flag says otherwise.
const DefaultAddress = "127.0.0.1:7420"

const (
	// Parallelism is how many calls at once keep their connections.
	Parallelism = 16
	// callTimeout is longer than the server's wait for its broker, whose error says more.
	callTimeout     = time.Minute
	dialTimeout     = 10 * time.Second
	maxAnswerBytes  = 256 << 20
	maxProblemBytes = 64 << 10
)

var (
	// ErrUnreachable says that no request was sent.
	ErrUnreachable = errors.New("cannot reach the server")
	// ErrDistrusted says that no request was sent, because of the server's certificate.
	ErrDistrusted = errors.New("cannot trust the server")
	// ErrNoAnswer says that a request may have been carried out.
	ErrNoAnswer = errors.New("no answer came from the server")
	// ErrNotUnless says that something else answered.
	ErrNotUnless = errors.New("the answer is not from an Unless server")
)

// Client is safe for concurrent use.
type Client struct {
	base      *url.URL
	token     string
	transport *http.Transport
}

// New takes the server's URL, which may have a path, or its host and port.
func New(address, token string) (*Client, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	// The address is not repeated, in case it holds a password.
	switch {
	case strings.Contains(address, "@"):
		return nil, errors.New("the server's address must not hold credentials; put the token in UNLESS_TOKEN")
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Hostname() == "" || base.RawQuery != "":
		return nil, errors.New("the server's address must be a URL such as http://127.0.0.1:7420")
	}
	return &Client{base: base, token: token, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout, ResponseHeaderTimeout: callTimeout, MaxIdleConnsPerHost: Parallelism,
	}}, nil
}

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Get reads a route. If the server refuses, the error is a [*wire.Problem].
func Get[Answer any](ctx context.Context, c *Client, route string, query url.Values) (Answer, error) {
	return call[Answer](ctx, c, http.MethodGet, route, query, nil)
}

// Post gives a command. If the server refuses, the error is a [*wire.Problem].
func Post[Answer, Request any](ctx context.Context, c *Client, route string, request Request) (answer Answer, err error) {
	body, err := wire.Marshal(request)
	if err != nil {
		return answer, err
	}
	return call[Answer](ctx, c, http.MethodPost, route, nil, body)
}

func call[Answer any](
	ctx context.Context, c *Client, method, route string, query url.Values, body []byte,
) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := c.open(ctx, method, route, query, body, "application/json")
	if err != nil {
		return answer, err
	}
	defer stream.Close()
	data, err := io.ReadAll(io.LimitReader(stream, maxAnswerBytes))
	if err != nil {
		return answer, fmt.Errorf("%w at %s: %w", ErrNoAnswer, c.base, inWords(err))
	}
	if err := json.Unmarshal(data, &answer); err != nil {
		return answer, fmt.Errorf("%w: %s sent other JSON: %w", ErrNotUnless, c.base, err)
	}
	return answer, nil
}

// inWords replaces the errors whose own texts mean nothing to a person.
func inWords(err error) error {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("it was silent for a minute")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it closed the connection")
	}
	return err
}

// open returns the body of a 200 that has the accepted type.
func (c *Client) open(
	ctx context.Context, method, route string, query url.Values, body []byte, accept string,
) (io.ReadCloser, error) {
	target := c.base.JoinPath(route)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	// A transport follows no redirect, so the token goes nowhere else.
	response, err := c.transport.RoundTrip(request)
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, c.base, failed.Err)
	} else if _, distrusted := errors.AsType[*tls.CertificateVerificationError](err); distrusted {
		return nil, fmt.Errorf("%w at %s: %w", ErrDistrusted, c.base, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w at %s: %w", ErrNoAnswer, c.base, inWords(err))
	}
	contentType := response.Header.Get("Content-Type")
	if response.StatusCode == http.StatusOK && strings.HasPrefix(contentType, accept) {
		return response.Body, nil
	}
	defer response.Body.Close()
	var problem wire.Problem
	err = json.NewDecoder(io.LimitReader(response.Body, maxProblemBytes)).Decode(&problem)
	if err == nil && problem.Code != "" && problem.Detail != "" {
		return nil, &problem
	}
	err = ErrNotUnless
	if response.StatusCode >= http.StatusInternalServerError {
		// A proxy speaks for a server that is away or slow.
		err = ErrNoAnswer
	}
	return nil, fmt.Errorf("%w: %s answered %d with %.60q", err, c.base, response.StatusCode, contentType)
}

// TokenFromEnvironment returns UNLESS_TOKEN, which a client sends and a server asks for.
func TokenFromEnvironment() (string, error) {
	token := strings.TrimSpace(os.Getenv("UNLESS_TOKEN"))
	if strings.ContainsFunc(token, unicode.IsControl) {
		return "", exit.Usagef("UNLESS_TOKEN holds a control character, which no HTTP header can carry")
	}
	return token, nil
}

// Query takes names and values in turn, and leaves out the empty values.
func Query(pairs ...string) url.Values {
	values := url.Values{}
	for i := 1; i < len(pairs); i += 2 {
		if pairs[i] != "" {
			values.Set(pairs[i-1], pairs[i])
		}
	}
	return values
}

// IsForbidden reports whether the server has refused a request for its token or its host.
func IsForbidden(err error) bool {
	problem, ok := errors.AsType[*wire.Problem](err)
	return ok && problem.Code == wire.CodeForbidden
}
