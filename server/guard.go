package server

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/unless/unless/internal/input"
	"github.com/unless/unless/internal/wire"
)

// plainHost matches a name that is safe to paste into a shell.
var plainHost = regexp.MustCompile(`^[a-z0-9][a-z0-9_.:-]{0,252}$`)

// guard decides who may use the server.
type guard struct {
	credentials credentials
	hosts       []string
}

func newGuard(config Config) (g guard, err error) {
	for _, host := range config.AllowedHosts {
		if _, _, err := net.SplitHostPort(host); err == nil || host == "" || strings.ContainsAny(host, "/* ") {
			return g, input.Refuse("allowed host", "must be a name or an address with no scheme, port or wildcard, not %q", host)
		}
		g.hosts = append(g.hosts, hostName(host))
	}
	g.credentials, err = newCredentials(config.Token, config.Tokens)
	return g, err
}

// checkHost stops a page whose own name was pointed at this machine. Such a page has no token.
func (g guard) checkHost(r *http.Request) error {
	name := hostName(r.Host)
	if addr, err := netip.ParseAddr(name); g.credentials.askForToken() || err == nil && addr.IsLoopback() || name == "localhost" || slices.Contains(g.hosts, name) {
		return nil
	}
	return newProblem(http.StatusForbidden, wire.CodeForbidden,
		"the Host header %.100q is not allowed: use localhost, or start the server with %s or a token", r.Host, allowHostAdvice(name))
}

func allowHostAdvice(name string) string {
	if !plainHost.MatchString(name) {
		name = "NAME"
	}
	return "--allow-host " + name + " (AllowedHosts in Go)"
}

// checkOrigin stops the pages of other origins. It holds with a token too, as a
// browser adds the password that it remembers to any request.
func (g guard) checkOrigin(r *http.Request, path string) error {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	if site == "same-origin" {
		return nil
	}
	var page string
	if parsed, err := url.Parse(origin); err == nil {
		page = parsed.Host
	}
	if origin != "" && (page == "" || !strings.EqualFold(page, r.Host)) {
		const refusal = "the Origin header %.100q is not this server's, and pages of other origins may not use it"
		switch {
		case site != "" || page == "":
			return newProblem(http.StatusForbidden, wire.CodeForbidden, refusal, origin)
		case !g.mayBeOwnPage(r, path, hostName(page)):
			return newProblem(http.StatusForbidden, wire.CodeForbidden,
				refusal+"; if that is the dashboard's own address behind a proxy, start the server with %s", origin, allowHostAdvice(hostName(page)))
		}
	}
	if site != "" && site != "none" {
		return newProblem(http.StatusForbidden, wire.CodeForbidden, "the Sec-Fetch-Site header is %.20q: pages of other origins may not use this server", site)
	}
	return nil
}

// mayBeOwnPage decides for a proxy that has replaced the Host, on plain HTTP, where a browser sends no Sec-Fetch-Site.
//
// The dashboard's files hold no data, and must load for the page to say what to set. For a command, an allowed name
// is not enough, as another port of that name is another origin. But a browser lets such a page send the type
// application/json only after a preflight, which this server never grants.
func (g guard) mayBeOwnPage(r *http.Request, path, name string) bool {
	if r.Method == http.MethodGet {
		return strings.HasPrefix(path, "/assets/")
	}
	return r.Method == http.MethodPost && r.Header.Get("Content-Type") == "application/json" && slices.Contains(g.hosts, name)
}

// followsLink reports whether a person is opening the page, which its opener cannot read.
func followsLink(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

func (g guard) admit(w http.ResponseWriter, r *http.Request, path string, validToken bool) error {
	if err := g.checkHost(r); err != nil {
		return err
	}
	if err := g.checkOrigin(r, path); err != nil && (path != "/" || !followsLink(r)) {
		return err
	}
	if isProbe(path) || validToken {
		return nil
	}
	return refuseToken(w)
}

func refuseToken(w http.ResponseWriter) error {
	w.Header().Add("WWW-Authenticate", `Bearer realm="unless"`)
	w.Header().Add("WWW-Authenticate", `Basic realm="unless", charset="UTF-8"`)
	return newProblem(http.StatusUnauthorized, wire.CodeUnauthorized,
		"the token is missing or wrong: send the header Authorization: Bearer TOKEN, or give it as the password in a browser")
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.ToLower(strings.TrimSuffix(strings.Trim(host, "[]"), "."))
}

func setSafetyHeaders(header http.Header) {
	header.Set("Content-Security-Policy",
		"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
			"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}
