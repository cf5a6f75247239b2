// Package console is the master's web interface: static pages that call its API with the visitor's own login.
//
//	mux := route.NewMux(service, console.Routes())
//
// The pages are in static/, as they are served: there is no build step and no library. main.js is the frame, views/ has
// a module for each view, and lib/ what they share. The Go files make the JSON that they show, from package ops.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"

	"strait/internal/client"
)

// Path is where the console is served. Its pages find the API at ../v1.
const Path = "/console/"

//go:embed static
var static embed.FS

// policy allows only the console's own files, and with no Trusted Types policy, no way to turn a string into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// types is not left to the host's table, since a browser runs no module that has the wrong one.
var types = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// Handler serves the files below Path.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, Path)
		if strings.HasPrefix(r.URL.Path, client.SSOPath) { // views/sso.js takes a login provider's answer from there
			w.Header().Set("Location", "../#"+(&url.URL{Path: name, RawQuery: r.URL.RawQuery}).String())
			w.WriteHeader(http.StatusSeeOther)
			return
		}
		if name == "" {
			name = "index.html"
		}
		content, err := fs.ReadFile(static, "static/"+name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Type", types[path.Ext(name)])
		header.Set("Content-Security-Policy", policy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write(content) // there is nobody left to tell
	})
}
