// Package saltapi answers as salt-api's rest_cherrypy does. docs/missing.md lists what is left out.
package saltapi

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"mime"
	"net/http"
	"strings"

	"strait/internal/account"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/ops"
	"strait/internal/refusal"
	"strait/internal/runner"
	"strait/internal/value"
)

// Routes returns rest_cherrypy's routes.
func Routes() []route.Route {
	ok := func(serve func(*route.Request) (any, error)) func(*route.Request) (any, error) {
		return negotiated(http.StatusOK, serve)
	}
	table := []route.Route{
		route.New("GET /{$}", route.Open, ok(welcome)),
		route.New("POST /{$}", route.Login, ok(postCommands)),
		route.New("POST /hook", route.Open, ok(postHook)),
		route.New("POST /hook/{tag...}", route.Open, ok(postHook)),
	}
	// CherryPy takes each of these with a final slash too.
	for _, bare := range []route.Route{
		route.New("GET /login", route.Open, ok(getLogin)),
		route.New("POST /login", route.Open, ok(postLogin)),
		route.New("POST /token", route.Open, ok(postToken)),
		route.New("POST /logout", route.Login, ok(postLogout)),
		route.New("POST /run", route.Open, ok(postRun)),
		route.New("GET /minions", route.Login, ok(getMinions)),
		route.New("POST /minions", route.Login, negotiated(http.StatusAccepted, postMinions)),
		route.New("GET /jobs", route.Login, ok(getJobs)),
		route.New("GET /keys", route.Login, ok(getKeys)),
		route.New("POST /keys", route.Open, postKeys),
		route.New("GET /minions/{id}", route.Login, ok(getMinions)),
		route.New("GET /jobs/{jid}", route.Login, ok(getJob)),
		route.New("GET /keys/{id}", route.Login, ok(getKeys)),
		route.New("GET /events", route.Login, sendEvents),
	} {
		table = append(table, bare, route.New(bare.Pattern+"/{$}", bare.Access, bare.Serve))
	}
	return table
}

func returning(results ...any) *value.Map { return value.MapOf("return", append([]any{}, results...)) }

func welcome(*route.Request) (any, error) {
	return value.MapOf("return", "Welcome", "clients", saltClients), nil
}

func getLogin(r *route.Request) (any, error) {
	r.Writer.Header().Set("WWW-Authenticate", "Session")
	return value.MapOf("status", nil, "return", "Please log in"), nil
}

func saltLogin(r *route.Request) (*value.Map, error) {
	commands, err := readCommands(r, route.MaxLoginBody)
	if err != nil || len(commands) == 0 {
		return nil, cmp.Or(err, account.ErrBadLogin)
	}
	return route.LogIn(r, commands[0])
}

func postLogin(r *route.Request) (any, error) {
	session, err := saltLogin(r)
	return returning(field.Copy(&value.Map{}, session, "token", "expire", "start", "user", "eauth", "perms")), err
}

func postToken(r *route.Request) (any, error) {
	session, err := saltLogin(r)
	return []any{field.Copy(value.MapOf("name", session.Get("user")), session, "token", "expire", "start", "eauth")}, err
}

func postLogout(r *route.Request) (any, error) {
	return value.MapOf("return", "Your token has been cleared"), route.LogOut(r)
}

func postCommands(r *route.Request) (any, error) {
	results, err := executeAll(r, route.MaxBody, enter)
	return returning(results...), err
}

func postRun(r *route.Request) (any, error) {
	results, err := executeAll(r, maxOpenBody, admitCommand)
	return returning(results...), err
}

// enter chooses the tenant that a command, which may be nil, is for. Salt's clients know of no tenants, so the host name counts.
func enter(r *route.Request, command *value.Map) error {
	tenant, host := r.TenantHint(command)
	caller, err := r.Caller.In(r.Ctx, tenant, host)
	if err == nil {
		r.Caller = caller
	}
	return err
}

// admitCommand is enter for a command that may have its own token, or name and password.
func admitCommand(r *route.Request, command *value.Map) (err error) {
	switch {
	case command.Has("token"):
		r.Caller, err = r.Ops.ByToken(r.Ctx, r.Origin(), command.Text("token"))
	case command.Has("username"):
		r.Caller, err = r.Ops.ByPassword(r.Ctx, r.Origin(), route.Credentials(r, command))
	default:
		err = r.Identify()
	}
	if err != nil {
		return err
	}
	return enter(r, command)
}

func getMinions(r *route.Request) (any, error) {
	if err := enter(r, nil); err != nil {
		return nil, err
	}
	results, err := execute(r, value.MapOf("client", "local", "tgt", cmp.Or(r.Path("id"), "*"), "fun", "grains.items"))
	return returning(results...), err
}

func postMinions(r *route.Request) (any, error) {
	results, err := executeAll(r, route.MaxBody, func(r *route.Request, command *value.Map) error {
		command.Set("client", "local_async")
		return enter(r, command)
	})
	links := []any{}
	for _, result := range results {
		if job, _ := result.(*value.Map); job.Has("jid") {
			links = append(links, value.MapOf("href", "/jobs/"+job.Text("jid")))
		}
	}
	answer := returning(results...)
	answer.Set("_links", value.MapOf("jobs", links))
	return answer, err
}

// call calls a function for a route that has no body.
func call(r *route.Request, table ops.Table, name string, kwargs *value.Map) (*value.Map, error) {
	if err := enter(r, nil); err != nil {
		return nil, err
	}
	return runner.Call(r.Ctx, r.Caller, runner.Request{Table: table, Name: name, Kwargs: kwargs}, &r.Held)
}

func getJobs(r *route.Request) (any, error) {
	report, err := call(r, ops.Runner, "jobs.list_jobs", nil)
	return returning(report.Get("return")), err
}

func getJob(r *route.Request) (any, error) {
	report, err := call(r, ops.Runner, "jobs.list_job", value.MapOf("jid", r.Path("jid")))
	job, returns := report.Map("return"), &value.Map{}
	for id, result := range job.Map("Result").All() {
		returns.Set(id, fieldOf(result, "return"))
	}
	return value.MapOf("info", []any{job}, "return", []any{returns}), err
}

// fieldOf returns the value of a key in a map that may be deferred.
func fieldOf(part any, key string) any {
	if m, ok := part.(*value.Map); ok {
		return m.Get(key)
	}
	return value.Deferred(func() (any, error) {
		loaded, err := value.Load(part)
		m, _ := loaded.(*value.Map)
		return m.Get(key), err
	})
}

func getKeys(r *route.Request) (any, error) {
	fun, kwargs := "key.list_all", &value.Map{}
	if id := r.Path("id"); id != "" {
		fun, kwargs = "key.finger", value.MapOf("match", id)
	}
	report, err := call(r, ops.Wheel, fun, kwargs)
	return value.MapOf("return", report.Get("return")), err
}

// postKeys makes and accepts a key for the id in mid, and answers with the pair in a tar file.
func postKeys(r *route.Request) (any, error) {
	commands, err := readCommands(r, route.MaxLoginBody)
	if err != nil || len(commands) == 0 {
		return nil, cmp.Or(err, account.ErrBadLogin)
	}
	command := commands[0]
	if err := admitCommand(r, command); err != nil {
		return nil, err
	}
	if id, ok := command.Lookup("mid"); ok {
		command.Set("id_", id)
	}
	report, err := runner.Call(r.Ctx, r.Caller, runner.Request{Table: ops.Wheel, Name: "key.gen_accept", Loose: command}, &r.Held)
	if err != nil {
		return nil, err
	}
	pair := report.Map("return")
	if pair.Len() == 0 {
		return nil, refusal.New(refusal.Conflict, "this id has a key already; give force=true to replace it")
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	add := func(name, text string, mode int64) error {
		if err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(text)), Mode: mode}); err != nil {
			return err
		}
		_, err := w.Write([]byte(text))
		return err
	}
	err = errors.Join(add("minion.pub", pair.Text("pub"), 0o644), add("minion.pem", pair.Text("priv"), 0o600), w.Close())
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		name := "saltkeys-" + value.Str(command.Get("id_")) + ".tar"
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		r.Send(http.StatusOK, "application/x-tar", archive.Bytes())
	}), err
}

// sendEvents sends Salt's server-sent events.
func sendEvents(r *route.Request) (any, error) {
	query := r.HTTP.URL.Query()
	if query.Del("tenant"); len(query) > 0 {
		return nil, refusal.Invalidf("/events takes no query; send the token in %s or in the cookie", client.TokenHeader)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		started := false
		err := r.Caller.FollowEvents(r.Ctx, r.HTTP.Header.Get("Last-Event-ID"), func(event ops.Event) error {
			if !started {
				started = true
				w.Header().Set("Content-Type", "text/event-stream;charset=utf-8")
				return r.Write([]byte("retry: 400\n"))
			} else if event.Data == nil {
				return r.Write([]byte(":\n"))
			}
			line := strings.NewReplacer("\n", " ", "\r", " ").Replace(event.Tag)
			text := "tag: " + line + "\ndata: " + string(value.JSON(value.MapOf("tag", event.Tag, "data", event.Data))) + "\n"
			if event.ID != "" {
				text += "id: " + event.ID + "\n"
			}
			return r.Write([]byte(text + "\n"))
		})
		if err != nil && !started {
			r.Fail(err)
		}
	}), enter(r, nil)
}
