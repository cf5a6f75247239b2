package router

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
)

func (t lab) get(addr, path string) string {
	t.Helper()
	response, err := (&http.Client{Transport: &http.Transport{}}).Get("http://" + addr + path)
	t.must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	t.must(err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s: %s", path, response.Status, body)
	}
	return string(body)
}

func TestAdminAnswersWhenTheEdgeIsFull(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{Admin: anyPort[0], Limits: Limits{MaxStreams: 1}, Routes: []Route{fallback(b), named("a.test", b)}})
		talk(e.reach(b, msgpack))
		e.open().expectEnd()
		admin := e.port("admin")

		if got := t.get(admin, "/healthz"); got != "ok\n" {
			t.Errorf("/healthz says %q", got)
		}
		metrics := t.get(admin, "/metrics")
		for _, line := range []string{
			`strait_edge_streams 1`,
			`strait_edge_connections_total 2`,
			`strait_edge_refusals_total{reason="max_streams"} 1`,
			`strait_edge_refusals_total{reason="unknown_name"} 0`,
			`strait_edge_route_streams{route="default"} 1`,
			`strait_edge_route_streams{route="a.test"} 0`,
			`strait_edge_route_bytes_total{direction="in",route="default"} 5`,
			`strait_edge_route_bytes_total{direction="out",route="default"} 4`,
			`strait_edge_backend_up{address="` + b.addrs[0] + `",backend="` + b.addrs[0] + `"} 1`,
		} {
			if !strings.Contains(metrics, "\n"+line+"\n") {
				t.Errorf("/metrics lacks %s", line)
			}
		}
		var status Status
		t.must(json.Unmarshal([]byte(t.get(admin, "/routes")), &status))
		if want := e.Status(); !reflect.DeepEqual(status, want) {
			t.Errorf("/routes says %+v, want %+v", status, want)
		}
	})
}

func TestLinePerClosedStream(t *testing.T) {
	eachRelay(t, func(t lab) {
		for _, on := range []bool{false, true} {
			e, client, backend := t.stream(Config{LogStreams: on})
			talk(client, backend)
			t.must(client.Close())
			t.must(backend.Close())
			e.holds(0)
			lines := e.logs.FilterMessage("stream closed").All()
			if (len(lines) == 1) != on {
				t.Fatalf("log_streams = %v gives %v", on, lines)
			}
			for _, line := range lines {
				got := line.ContextMap()
				if got["peer"] != client.LocalAddr().String() || got["bytes_in"] != uint64(5) || got["bytes_out"] != uint64(4) || got["error"] != nil {
					t.Errorf("logged %v", got)
				}
			}
		}
	})
}
