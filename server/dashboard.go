package server

import (
	"embed"
	"fmt"
	"html"
	"net/http"
	"path"
	"strings"

	"github.com/unless/unless/internal/api/wire"
)

//go:embed dashboard
var dashboard embed.FS

//go:embed dashboard/index.html
var dashboardPage []byte

// assetRoutes names the types itself, as the machine's own table may lack or mistake them.
func assetRoutes() (map[string]route, error) {
	types := map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}
	entries, err := dashboard.ReadDir("dashboard")
	if err != nil {
		return nil, err
	}
	routes := make(map[string]route)
	for _, entry := range entries {
		if contentType, ok := types[path.Ext(entry.Name())]; ok {
			content, err := dashboard.ReadFile("dashboard/" + entry.Name())
			if err != nil {
				return nil, err
			}
			routes["/assets/"+entry.Name()] = page(file(contentType, content))
		}
	}
	return routes, nil
}

// serveDashboard first sends /prefix on to /prefix/, since every address in the page is relative.
func serveDashboard(w http.ResponseWriter, r *http.Request) error {
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); r.URL.Path == "" && asked != "" && !strings.HasSuffix(asked, "/") {
		w.Header().Set("Location", "./"+path.Base(asked)+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return nil
	}
	_ = send(w, http.StatusOK, "text/html; charset=utf-8", dashboardPage)
	return nil
}

// opensPage reports whether a browser asks for something to show to a person. The API's routes answer in JSON whoever asks.
func opensPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.HasPrefix(r.Header.Get("Accept"), "text/html,application/xhtml+xml") &&
		!strings.HasPrefix(strings.TrimPrefix(r.URL.Path, "/"), "v1/")
}

// refusalPage has no style sheet, since whoever sees it may not be allowed to load one.
const refusalPage = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>%[1]s · Unless</title>
<h1>%[1]s</h1>
<p>%[2]s</p>
`

// refusePage tells a person in sentences what a program is told in JSON.
func refusePage(w http.ResponseWriter, problem *wire.Problem) {
	title, text := "This is not allowed", "The server refused, because "+problem.Detail+"."
	switch problem.Code {
	case wire.CodeUnauthorized:
		title, text = "You are not signed in", "The token is missing or wrong. Reload the page, and give a token of this server as the password, with any user name."
	case wire.CodeNoRoute:
		title, text = "No such page", "This link leads nowhere. The dashboard is at the server's own address, with nothing after it."
	}
	_ = send(w, problem.Status, "text/html; charset=utf-8", fmt.Appendf(nil, refusalPage, title, html.EscapeString(text)))
}
