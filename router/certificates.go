package router

import (
	"time"

	"go.uber.org/zap"

	"strait/router/internal/stamp"
	straittls "strait/tls"
)

// identities are those that come from files, by the paths of cert and key.
type identities map[[2]string]*identity

// certificates loads the files of routes.
type certificates struct {
	log   *zap.Logger
	known identities // of the table in force
}

func (c certificates) load(cert, key string) (*identity, error) {
	stamps := [2]stamp.Stamp{stamp.Of(cert), stamp.Of(key)}
	if old := c.known[[2]string{cert, key}]; old != nil && old.stamps[0].Same(stamps[0]) && old.stamps[1].Same(stamps[1]) {
		return old, nil
	}
	source, err := straittls.Files(cert, key, c.log)
	return &identity{source: source, stamps: stamps}, err
}

// addCertificate loads the files of a route that ends TLS, once however many
// routes name them, or else notes that it needs ACME.
func (t *table) addCertificate(r *route, certs certificates) error {
	files := [2]string{r.Cert, r.Key}
	switch {
	case !r.Terminate:
		return nil
	case (r.Cert == "") != (r.Key == ""):
		return r.where.errorf("cert and key go together; they may name the same file")
	case r.Cert == "":
		return t.addCertified(r)
	case t.identities[files] == nil:
		id, err := certs.load(r.Cert, r.Key)
		if err != nil {
			return r.where.at("cert").errorf("%w", err)
		}
		t.identities[files] = id
	}
	r.cert = t.identities[files]
	return nil
}

func (t *table) addCertified(r *route) error {
	switch {
	case t.cfg.ACME == nil:
		return r.where.errorf("TLS ends here, so this needs cert and key, or an [acme] table")
	case len(r.names) == 0:
		return r.where.errorf("ACME needs names to certify; add them, or give cert and key")
	}
	for _, name := range r.names {
		if err := straittls.CheckACMEName(name); err != nil {
			return r.where.at("names").errorf("%w", err)
		}
	}
	t.certified = append(t.certified, r)
	return nil
}

// certify gives t an ACME client, the one of old if its settings are the same,
// and has it seek the certificates that t needs.
func (r *Router) certify(t, old *table) error {
	if len(t.certified) == 0 {
		return nil
	}
	where := place{file: t.cfg.file}.at("acme")
	listener := t.ports[0].addr.String() // a shared one, as checkWhole saw to
	if old.acme != nil && *old.cfg.ACME == *t.cfg.ACME && old.cfg.DataDir == t.cfg.DataDir && old.ports[0].addr.String() == listener {
		t.acme = old.acme
	} else {
		var err error
		if t.acme, err = straittls.NewACME(*t.cfg.ACME, t.cfg.DataDir, listener, r.log); err != nil {
			return where.errorf("%w", err)
		}
	}
	var names []string
	for _, route := range t.certified {
		route.cert = &identity{source: t.acme.Source(route.names...)}
		names = append(names, route.names...)
	}
	if err := t.acme.Manage(r.ctx, names); err != nil {
		if t.acme != old.acme {
			_ = t.acme.Close()
		}
		return where.errorf("%w", err)
	}
	return nil
}

// expiries is when each ACME certificate ends; the zero time if there is none yet.
func (t *table) expiries() map[string]time.Time {
	if t.acme == nil {
		return nil
	}
	return t.acme.Expiries()
}
