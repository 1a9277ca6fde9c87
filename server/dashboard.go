package server

import (
	"embed"
	"net/http"
	"path"
	"strings"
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
