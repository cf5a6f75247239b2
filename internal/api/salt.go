package api

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"mime"
	"net/http"

	"strait/internal/value"
)

// saltRoutes are those of salt-api's rest_cherrypy, but for /events. Those that need nothing prove the caller by the body.
func saltRoutes() []route {
	ok := func(serve func(*request) (any, error)) func(*request) (any, error) {
		return negotiated(http.StatusOK, serve)
	}
	table := []route{
		{"GET /{$}", nothing, orConsole(ok(welcome))},
		{"POST /{$}", anyUser, ok(postCommands)},
		{"GET /minions/{id}", anyUser, ok(getMinions)},
		{"GET /jobs/{jid}", anyUser, ok(getJob)},
		{"GET /keys/{id}", anyUser, ok(getKeys)},
		{"POST /hook", nothing, ok(postHook)},
		{"POST /hook/{tag...}", nothing, ok(postHook)},
	}
	// CherryPy takes each of these with a final slash too.
	for _, bare := range []route{
		{"GET /login", nothing, ok(getLogin)},
		{"POST /login", nothing, ok(postLogin)},
		{"POST /token", nothing, ok(postToken)},
		{"POST /logout", anyUser, ok(postLogout)},
		{"POST /run", nothing, ok(postRun)},
		{"GET /minions", anyUser, ok(getMinions)},
		{"POST /minions", anyUser, negotiated(http.StatusAccepted, postMinions)},
		{"GET /jobs", anyUser, ok(getJobs)},
		{"GET /keys", anyUser, ok(getKeys)},
		{"POST /keys", nothing, postKeys},
	} {
		table = append(table, bare, route{bare.pattern + "/{$}", bare.needs, bare.serve})
	}
	return table
}

func returning(results ...any) *value.Map { return value.MapOf("return", append([]any{}, results...)) }

func welcome(*request) (any, error) {
	return value.MapOf("return", "Welcome", "clients", saltClients), nil
}

func getLogin(r *request) (any, error) {
	r.w.Header().Set("WWW-Authenticate", "Session")
	return value.MapOf("status", nil, "return", "Please log in"), nil
}

func (r *request) saltLogin() (*value.Map, error) {
	chunks, err := r.chunks(maxLoginBody)
	if err != nil || len(chunks) == 0 {
		return nil, cmp.Or(err, errBadLogin)
	}
	return r.startSession(chunks[0])
}

func postLogin(r *request) (any, error) {
	session, err := r.saltLogin()
	return returning(copyFields(&value.Map{}, session, "token", "expire", "start", "user", "eauth", "perms")), err
}

func postToken(r *request) (any, error) {
	session, err := r.saltLogin()
	return []any{copyFields(value.MapOf("name", session.Get("user")), session, "token", "expire", "start", "eauth")}, err
}

func postLogout(r *request) (any, error) {
	_, err := logout(r)
	return value.MapOf("return", "Your token has been cleared"), err
}

func postCommands(r *request) (any, error) {
	results, err := r.executeAll(maxBody, func(chunk *value.Map) error { return r.enter(r.tenantHint(chunk)) })
	return returning(results...), err
}

func postRun(r *request) (any, error) {
	results, err := r.executeAll(maxOpenBody, r.admitChunk)
	return returning(results...), err
}

// admitChunk is admit for a command that has its own token, or name and password.
func (r *request) admitChunk(chunk *value.Map) (err error) {
	switch {
	case chunk.Has("token"):
		r.who, err = r.server.identifyToken(r.ctx, chunk.Text("token"))
	case chunk.Has("username"):
		r.who, err = r.identifyPassword(chunk)
	default:
		r.who, err = r.identify()
	}
	if err != nil {
		return err
	}
	return r.enter(r.tenantHint(chunk))
}

func getMinions(r *request) (any, error) {
	results, err := r.execute(value.MapOf("client", "local", "tgt", cmp.Or(r.http.PathValue("id"), "*"), "fun", "grains.items"))
	return returning(results...), err
}

func postMinions(r *request) (any, error) {
	results, err := r.executeAll(maxBody, func(chunk *value.Map) error {
		chunk.Set("client", "local_async")
		return r.enter(r.tenantHint(chunk))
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

func getJobs(r *request) (any, error) {
	report, err := r.invoke(runners(), "jobs.list_jobs", nil, nil, nil)
	return returning(report.Get("return")), err
}

func getJob(r *request) (any, error) {
	report, err := r.invoke(runners(), "jobs.list_job", nil, value.MapOf("jid", r.http.PathValue("jid")), nil)
	job, returns := report.Map("return"), &value.Map{}
	for id, result := range job.Map("Result").All() {
		returns.Set(id, fieldOf(result, "return"))
	}
	return value.MapOf("info", []any{job}, "return", []any{returns}), err
}

func getKeys(r *request) (any, error) {
	fun, kwargs := "key.list_all", &value.Map{}
	if id := r.http.PathValue("id"); id != "" {
		fun, kwargs = "key.finger", value.MapOf("match", id)
	}
	report, err := r.invoke(wheel(), fun, nil, kwargs, nil)
	return value.MapOf("return", report.Get("return")), err
}

// postKeys makes and accepts a key for the id in mid, and answers with the pair in a tar file.
func postKeys(r *request) (any, error) {
	chunks, err := r.chunks(maxLoginBody)
	if err != nil || len(chunks) == 0 {
		return nil, cmp.Or(err, errBadLogin)
	}
	chunk := chunks[0]
	if err := r.admitChunk(chunk); err != nil {
		return nil, err
	}
	if id, ok := chunk.Lookup("mid"); ok {
		chunk.Set("id_", id)
	}
	report, err := r.invoke(wheel(), "key.gen_accept", nil, nil, chunk)
	if err != nil {
		return nil, err
	}
	pair := report.Map("return")
	if pair.Len() == 0 {
		return nil, failure(http.StatusConflict, "this id has a key already; give force=true to replace it")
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
		name := "saltkeys-" + value.Str(chunk.Get("id_")) + ".tar"
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		r.send(http.StatusOK, "application/x-tar", archive.Bytes())
	}), err
}
