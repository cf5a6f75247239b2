// Fileserver is the smallest useful backend for fileserver_http: it gives each
// minion a motd of its own. Run it, and mount it in a tenant:
//
//	go run ./examples/fileserver -listen 127.0.0.1:8200
//
//	fileserver_http = [{env = "base", prefix = "generated/", url = "http://127.0.0.1:8200/"}]
//
// A state can then use salt://generated/motd. docs/files.md has the protocol.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"time"
)

// A question is the body of every call. The master vouches for all of it, so a
// server that holds secrets must make sure that the caller is the master.
type question struct {
	Tenant string         `json:"tenant"`
	ID     string         `json:"id"`
	Grains map[string]any `json:"grains"` // only the trusted ones
	Path   string         `json:"path"`   // beneath the mount's prefix
}

func list(w http.ResponseWriter, _ question) {
	fmt.Fprint(w, `{"files": ["motd"]}`)
}

func file(w http.ResponseWriter, q question) {
	if q.Path != "motd" {
		w.WriteHeader(http.StatusNoContent) // absent; any other status is a failure
		return
	}
	fmt.Fprintf(w, "Welcome to %s, of %s.\n", q.ID, q.Tenant)
	if roles, ok := q.Grains["roles"]; ok {
		fmt.Fprintf(w, "Roles: %v\n", roles)
	}
}

func handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(http.ResponseWriter, question){"POST /list": list, "POST /file": file} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var q question
			if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&q); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			answer(w, q)
		})
	}
	return mux
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8200", "the address to serve on")
	flag.Parse()
	server := &http.Server{Addr: *listen, Handler: handler(), ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
