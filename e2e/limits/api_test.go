//go:build e2e && linux

package limits

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
)

const (
	jsonType = "application/json"
	yamlType = "application/x-yaml"
	formType = "application/x-www-form-urlencoded"
	login    = `{"username": "ops", "password": "correct horse"}`
)

// post sends a body of unstated length, and returns the answer even if it comes before the end of that.
func (m *master) post(t *testing.T, path, token, kind string, body io.Reader) (status int, header http.Header) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+m.api+path, io.MultiReader(body)))
	request.Header = http.Header{"Content-Type": {kind}, "X-Auth-Token": {token}}
	conn := dial(t, "", m.api)
	defer conn.Close()
	go request.Write(conn) //nolint:errcheck // a refusal cuts it short
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		t.Errorf("%s got no answer: %v", path, err)
		return 0, nil
	}
	defer response.Body.Close()
	return response.StatusCode, response.Header
}

func (m *master) login(t *testing.T) (token string) {
	add := m.command(t, "user", "add", "--operator", "ops")
	add.Stdin = strings.NewReader("correct horse\n")
	lab.Output(t, add)
	_, header := m.post(t, "/login", "", jsonType, strings.NewReader(login))
	return header.Get("X-Auth-Token")
}

// listen returns a stream of events that has begun.
func (m *master) listen(t *testing.T, token string) *bufio.Reader {
	conn := dial(t, "", m.api)
	must(fmt.Fprintf(conn, "GET /events HTTP/1.0\r\nX-Auth-Token: %s\r\n\r\n", token))
	events := bufio.NewReader(conn)
	if line := must(events.ReadString('\n')); !strings.Contains(line, "200") {
		t.Fatalf("the answer is %s", line)
	}
	return events
}

func TestAPI(t *testing.T) {
	m := startMaster(t, 768*mib, "", "", nil)
	token := m.login(t)
	posts := func(want int, path, token, kind, body string) func(*testing.T) {
		return func(t *testing.T) {
			if status, _ := m.post(t, path, token, kind, strings.NewReader(body)); status != want {
				t.Errorf("the status is %d, want %d", status, want)
			}
		}
	}
	size := func(name, path, token, body string, most int) limit {
		return limit{name, "api_too_large", posts(200, path, token, jsonType, body+strings.Repeat(" ", most-len(body))), func(t *testing.T) {
			if status, _ := m.post(t, path, token, jsonType, zeros{}); status != http.StatusRequestEntityTooLarge {
				t.Errorf("an endless body got the status %d", status)
			}
		}}
	}
	// A job for nobody is read and checked like any other.
	job := func(arg string) string {
		return fmt.Sprintf(`{"client": "local_async", "tgt": "nobody", "fun": "test.arg", "token": %q, "arg": [%s]}`, token, arg)
	}
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	compound := func(n int) string {
		return fmt.Sprintf(`{"client": "local_async", "tgt": "nobody", "fun": %s, "arg": %s}`, list(`"test.ping"`, n), list("[]", n))
	}
	nested := func(depth int) string { return job(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	form := func(n int) string {
		return "client=local_async&tgt=nobody&fun=test.arg&arg=" + strings.ReplaceAll(list("1", n), ",", "%2C")
	}
	strangers := func(want int, body string) func(*testing.T) {
		return func(t *testing.T) { atOnce(8, func(int) { posts(want, "/run", "", yamlType, body)(t) }) }
	}
	header := func(want, size int) func(*testing.T) {
		return func(t *testing.T) {
			conn := dial(t, "", m.api)
			go fmt.Fprintf(conn, "GET /login HTTP/1.0\r\nX-Padding: %s\r\n\r\n", strings.Repeat("x", size))
			if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, fmt.Sprint(want)) {
				t.Errorf("the answer is %q, want %d: %v", line, want, err)
			}
		}
	}
	var idle []net.Conn
	m.try(t,
		limit{"a header", "", header(200, 31*kib), header(431, 32*mib)},
		size("a login", "/login", "", login, 16*kib),
		size("a body for /run", "/run", "", job(""), mib),
		size("a hook", "/hook/git", "", "{}", 4*mib),
		size("a body", "/", token, job(""), 32*mib),
		limit{"commands", "", posts(200, "/", token, jsonType, list(job(""), 1000)), posts(400, "/", token, jsonType, list(job(""), 50_000))},
		limit{"functions", "", posts(200, "/", token, jsonType, compound(256)), posts(400, "/", token, jsonType, compound(100_000))},
		limit{"nesting in JSON", "", posts(200, "/", token, jsonType, nested(97)), posts(400, "/", token, jsonType, nested(900_000))},
		limit{"nesting in YAML", "", posts(200, "/", token, yamlType, nested(97)), posts(400, "/", token, yamlType, nested(90_000))},
		limit{"values in JSON", "api_too_large", posts(200, "/", token, jsonType, job(list("1", 999_000))), posts(413, "/", token, jsonType, job(list("{}", 11_000_000)))},
		limit{"values in YAML", "api_too_large", posts(200, "/", token, yamlType, job(list("1", 99_000))), posts(413, "/", token, yamlType, job(list("1", 16_000_000)))},
		limit{"values in a form", "api_too_large", posts(200, "/", token, formType, form(99_000)), posts(413, "/", token, formType, form(8_000_000))},
		limit{"values from strangers", "api_too_large", strangers(200, job(list("1", 19_900))), strangers(413, job(list("1", 500_000)))},
		limit{"hooks", "api_too_fast", func(t *testing.T) {
			for range 95 {
				posts(200, "/hook/deploy", "", jsonType, "{}")(t)
			}
		}, func(t *testing.T) {
			atOnce(500, func(int) { m.post(t, "/hook/deploy", "", jsonType, strings.NewReader("{}")) })
		}},
		limit{"password hashes", "api_too_fast", func(t *testing.T) {
			atOnce(8, func(int) { posts(200, "/login", "", jsonType, login)(t) })
		}, func(t *testing.T) { // each would take 19 MiB
			atOnce(400, func(int) {
				m.post(t, "/login", "", jsonType, strings.NewReader(`{"username": "guess", "password": "wrong"}`))
			})
		}},
		limit{"connections", "", func(t *testing.T) {
			for range 4000 {
				idle = append(idle, dial(t, "", m.api))
			}
			header(200, 1)(t)
		}, func(t *testing.T) { // they wait in the kernel's queue, and take none of the descriptors that minions need
			for range 200 {
				idle = append(idle, dial(t, "", m.api))
			}
			m.serves(t)
			if open := len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.Pid())))); open > 4096+64 {
				t.Errorf("the master has %d descriptors", open)
			}
			for _, conn := range idle {
				conn.Close()
			}
		}},
		limit{"large bodies without a token", "api_busy", func(t *testing.T) {
			atOnce(16, func(int) { posts(200, "/run", "", jsonType, job("")+strings.Repeat(" ", mib-kib))(t) })
		}, func(t *testing.T) {
			for range 1000 {
				_, _ = fmt.Fprintf(dial(t, "", m.api), "POST /run HTTP/1.1\r\nHost: salt\r\nContent-Length: %d\r\n\r\n", mib)
			}
		}},
	)
}

func TestABodyHasAMinuteAndAStreamOfEventsLonger(t *testing.T) {
	m := startMaster(t, 768*mib, "", "", nil)
	begin := func(conn net.Conn, request string) *bufio.Reader {
		_ = conn.SetDeadline(time.Now().Add(time.Minute + lab.Timeout))
		must(io.WriteString(conn, request))
		return bufio.NewReader(conn)
	}
	const half = "POST /hook/slow HTTP/1.0\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{"
	events := begin(dial(t, "", m.api), "GET /events HTTP/1.0\r\nX-Auth-Token: "+m.login(t)+"\r\n\r\n")
	slow := dial(t, "", m.api)
	slowAnswer, stalledAnswer := begin(slow, half), begin(dial(t, "", m.api), half)

	time.Sleep(45 * time.Second)
	must(io.WriteString(slow, "}"))
	for want, answer := range map[int]*bufio.Reader{200: slowAnswer, 400: stalledAnswer} {
		if line, err := answer.ReadString('\n'); !strings.Contains(line, fmt.Sprint(want)) {
			t.Errorf("the answer is %q, want %d: %v", line, want, err)
		}
	}
	m.post(t, "/hook/later", "", jsonType, strings.NewReader("{}"))
	for line := ""; !strings.Contains(line, "hook/later"); {
		line = must(events.ReadString('\n'))
	}
}
