package api

import (
	"cmp"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"

	"strait/internal/config"
)

// appConfig names the files of a web application that calls salt-api's routes from the same origin, such as SaltGUI.
type appConfig struct {
	App        string `toml:"app"`
	AppPath    string `toml:"app_path"`
	Static     string `toml:"static"`
	StaticPath string `toml:"static_path"`
}

func (c *appConfig) completeApp(file *config.File) error {
	c.App, c.Static = file.Path(c.App), file.Path(c.Static)
	c.AppPath, c.StaticPath = cmp.Or(c.AppPath, "/app"), cmp.Or(c.StaticPath, "/static")
	for key, at := range map[string]*string{"app_path": &c.AppPath, "static_path": &c.StaticPath} {
		if !strings.HasPrefix(*at, "/") {
			return file.Errorf([]string{"api", key}, "%s must start with a slash, which %q does not", key, *at)
		}
		*at = strings.TrimSuffix(path.Clean(*at), "/")
	}
	return nil
}

// serveApp answers a request for one of the application's files, and reports whether it was one. The API's own routes
// come first, except that a browser gets the application at the top, as from salt-api.
func (s *Server) serveApp(w http.ResponseWriter, h *http.Request) bool {
	c := s.options.Config().appConfig
	if c.App == "" && c.Static == "" || h.Method != http.MethodGet && h.Method != http.MethodHead {
		return false
	}
	_, route := s.mux.Handler(h)
	visitor := h.URL.Path == "/" && strings.Contains(h.Header.Get("Accept"), "text/html")
	name, isStatic := strings.CutPrefix(h.URL.Path, c.StaticPath+"/")
	switch {
	case route != "" && !visitor:
		return false
	case c.Static != "" && isStatic && !visitor:
		serveFile(w, h, c.Static, name)
	case c.App != "" && (visitor || strings.HasPrefix(h.URL.Path+"/", c.AppPath+"/")):
		serveFile(w, h, filepath.Dir(c.App), filepath.Base(c.App))
	default:
		return false
	}
	return true
}

// serveFile serves a regular file within a folder. It lists no folder, and serves no name that starts with a dot, such as .git.
func serveFile(w http.ResponseWriter, h *http.Request, folder, name string) {
	file, err := os.OpenInRoot(folder, name)
	if err != nil {
		http.NotFound(w, h)
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || strings.Contains("/"+name, "/.") {
		http.NotFound(w, h)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Frame-Options", "SAMEORIGIN")
	http.ServeContent(w, h, name, info.ModTime(), file)
}
