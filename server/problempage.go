package server

import (
	"bytes"
	"html/template"
	"net/http"
	"strings"

	"github.com/unless/unless/internal/wire"
)

// The page loads nothing, as its reader may not be allowed the dashboard's style sheet.
var problemPage = template.Must(template.New("problem").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{{.Title}} · Unless</title>
<h1>{{.Title}}</h1>
<p>{{.Detail}}</p>
{{with .Link}}<p><a href="{{$.Home}}">{{.}}</a></p>{{end}}
</html>
`))

// wantsPage reports whether a person has opened the address in a browser. The first type alone
// would not do, as some HTTP libraries ask for it by default.
func wantsPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.HasPrefix(r.Header.Get("Accept"), "text/html,application/xhtml+xml")
}

func sendProblemPage(w http.ResponseWriter, r *http.Request, problem *wire.Problem) {
	page := struct{ Title, Detail, Link, Home string }{
		Title: problem.Title, Detail: problem.Detail + ".",
		// The link is relative, as the server may be mounted under a prefix.
		Home: "./" + strings.Repeat("../", strings.Count(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/")),
	}
	switch problem.Code {
	case wire.CodeUnauthorized:
		page.Title = "You are not signed in"
		page.Detail = "The token is missing or wrong. Reload the page, and give a token of this server as the password, with any user name."
	case wire.CodeNoRoute:
		page.Title, page.Detail, page.Link = "There is no such page", "This link leads nowhere. It may be mistyped or cut short.", "Open the dashboard"
	case wire.CodeInvalid:
		// The detail begins with the name of a parameter, which must keep its case.
		page.Title, page.Link = "This link has a mistake", "Open the dashboard"
	default:
		page.Detail = strings.ToUpper(page.Detail[:1]) + page.Detail[1:]
	}
	var body bytes.Buffer
	_ = problemPage.Execute(&body, page) // The template reads only strings.
	_ = send(w, problem.Status, "text/html; charset=utf-8", body.Bytes())
}
