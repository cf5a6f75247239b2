package fileserver

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"strait/internal/value"
)

func mount(t *testing.T, options string, answer func(w http.ResponseWriter, r *http.Request, question *value.Map)) *tenant {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		question := &value.Map{}
		_ = question.UnmarshalJSON(body)
		answer(w, r, question)
	}))
	t.Cleanup(s.Close)
	return start(t, fmt.Sprintf("%sfile_buffer_size = 5\nfileserver_http = [{prefix = 'vault/', url = '%s/api/'%s}]", roots, s.URL, options), map[string]string{
		"policy.yaml": "files: [{path: 'vault/db/**', allow: 'G@roles:db'}, {path: '**', allow: '*'}]", "base/f": "f", "base/vault/local": "local",
	})
}

func TestAMountIsToldWhoAsks(t *testing.T) {
	x := mount(t, ", headers = {X-Token = 'key'}", func(w http.ResponseWriter, r *http.Request, q *value.Map) {
		switch path := q.Text("path"); {
		case r.Header.Get("X-Token") != "key":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/api/list":
			_, _ = fmt.Fprintf(w, `{"files": ["who", "db/key", %q]}`, q.Text("id"))
		case path == "who" || path == "db/key" && q.Map("grains").Has("roles"):
			w.Header().Set("Strait-Mode", "0600")
			_, _ = w.Write(value.JSON(q))
		case path == "empty":
		case path == "local" || path == "nothing":
			w.WriteHeader(http.StatusNoContent)
		default:
			t.Errorf("the mount was asked %v", q)
		}
	})
	web, db := minion("web01"), minion("db01", "db")
	x.expect(web, "base", map[string]string{
		"vault//who": `{"tenant":"acme","id":"web01","grains":{},"env":"base","path":"who"}`, "vault/empty": "", "vault/local": "local",
		"vault/nothing": absent, "vault/db/key": absent, `vault/x\..\db\key`: absent, "vault/who?saltenv=prod": absent, "vaultwho": absent,
	})
	x.expect(db, "base", map[string]string{"vault/db/key": `{"tenant":"acme","id":"db01","grains":{"roles":["db"]},"env":"base","path":"db/key"}`})
	equal(t, x.lists(web, "base", ""), "f vault/local vault/web01 vault/who|vault||")
	equal(t, x.lists(db, "base", "vault/d"), "vault/db/key vault/db01|vault/db||")
	if stat, _ := x.Stat(t.Context(), web, "base", "vault/who"); stat.Mode != 0o100600 {
		t.Errorf("mode %o", stat.Mode)
	}
}

func TestTheChunksOfADownloadBelongTogether(t *testing.T) {
	var calls atomic.Int32
	x := mount(t, "", func(w http.ResponseWriter, _ *http.Request, _ *value.Map) {
		_, _ = io.WriteString(w, strings.Repeat(fmt.Sprint(calls.Add(1)), 10))
	})
	read := func(m Minion, offset int64) string {
		chunk, err := x.Read(t.Context(), m, "base", "vault/db/key", offset)
		return fmt.Sprintf("%s %v", chunk.Data, err)
	}
	db := minion("db01", "db")
	equal(t, read(db, 0), "11111 <nil>")
	equal(t, read(minion("db01"), 5), " salt://vault/db/key has changed since its download began") // its role has been taken away
	equal(t, read(minion("db02", "db"), 5), "22222 <nil>")
	equal(t, read(db, 5), "11111 <nil>")
	equal(t, read(db, 0), "33333 <nil>")
}

func TestMinionsThatFetchTheSameBytesShareThem(t *testing.T) {
	const size, minions = maxHeldBytes / 8, 12
	var calls atomic.Int32
	x := mount(t, "", func(w http.ResponseWriter, _ *http.Request, _ *value.Map) {
		calls.Add(1)
		_, _ = w.Write(make([]byte, size))
	})
	for _, offset := range []int64{0, 5, size} {
		for i := range minions {
			if _, err := x.Read(t.Context(), minion(fmt.Sprint("web", i)), "base", "vault/large", offset); err != nil {
				t.Fatal(err)
			}
		}
	}
	if calls.Load() != minions || x.held.bytes != 0 || len(x.held.copies) != 0 {
		t.Errorf("%d calls for %d minions, and %d bytes are still held", calls.Load(), minions, x.held.bytes)
	}
}

func TestAMountHasOnlySoManyCallsAtOnce(t *testing.T) {
	arrived, release := make(chan bool), make(chan bool)
	x := mount(t, ", timeout = '1m'", func(http.ResponseWriter, *http.Request, *value.Map) {
		arrived <- true
		<-release
	})
	var readers sync.WaitGroup
	defer readers.Wait()
	defer close(release)
	for range maxMountCalls {
		readers.Go(func() { _, _ = x.Read(t.Context(), minion("web01"), "base", "vault/f", 0) })
		<-arrived
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := x.Read(ctx, minion("web01"), "base", "vault/f", 0)
	fails(t, fmt.Sprint("failed: ", err), "behind 32 other calls")
}

func TestAMountThatFails(t *testing.T) {
	for why, answer := range map[string]http.HandlerFunc{
		"status 404": http.NotFound,
		"status 302": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"max_size":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 101)) },
		"EOF":        func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") },
		"deadline":   func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		options := ", max_size = 100"
		if why == "deadline" {
			options = ", timeout = '20ms'"
		}
		x := mount(t, options, func(w http.ResponseWriter, r *http.Request, _ *value.Map) { answer(w, r) })
		m := minion("web01")
		_, err := x.Read(t.Context(), m, "base", "vault/local", 0)
		fails(t, fmt.Sprint("failed: ", err), why)
		fails(t, x.lists(m, "base", ""), why)
		equal(t, x.get(m, "base", "f")+" "+x.lists(m, "base", "f")+" "+x.envs(m), "f f||| base")
	}
	for _, list := range []string{`{}`, `[]`, `{"files": ["../f"]}`, `{"files": ["/f"]}`, `{"files": [""]}`} {
		x := mount(t, "", func(w http.ResponseWriter, _ *http.Request, _ *value.Map) { _, _ = io.WriteString(w, list) })
		fails(t, x.lists(minion("web01"), "base", ""), "/api/list")
	}
}
