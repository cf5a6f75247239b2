package router

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/router/internal/relay"
)

// newTable is the one path by which a configuration is checked. It reads
// certificate files, unless known has them as they are, and touches nothing else.
func newTable(c *Config, log *zap.Logger, known identities) (*table, error) {
	for _, f := range c.included {
		if f.err != nil {
			return nil, f.err
		}
	}
	top := place{file: c.file}
	if err := c.checkNumbers(top); err != nil {
		return nil, err
	}
	t := &table{
		cfg:      c,
		limits:   c.Limits,
		maxHello: int(cmp.Or(c.MaxHello, defaultMaxHello)),
		timeouts: &relay.Timeouts{
			Greet:     cmp.Or(time.Duration(c.HelloTimeout), defaultHelloTimeout),
			Dial:      cmp.Or(time.Duration(c.ConnectTimeout), defaultConnectTimeout),
			HalfClose: cmp.Or(time.Duration(c.HalfCloseTimeout), defaultHalfCloseTimeout),
			KeepAlive: cmp.Or(time.Duration(c.KeepAlive), defaultKeepAlive),
		},
		routes:        make([]*route, 0, len(c.Routes)),
		exact:         make(map[string]*route, len(c.Routes)),
		wild:          map[string]*route{},
		portsByNumber: map[uint16][]*port{},
		identities:    identities{},
		portByKey:     map[string]*port{},
	}
	if err := t.addPorts(c.Listen, port{where: top.at("listen")}); err != nil {
		return nil, err
	}
	certs := certificates{log: log, known: known}
	for i := range c.Routes {
		r := &c.Routes[i]
		if err := t.addRoute(&route{Route: r, where: place{file: r.file, table: "route", item: cmp.Or(r.item, i+1)}}, certs); err != nil {
			return nil, err
		}
	}
	if err := t.addTunnel(top.at("tunnel"), certs); err != nil {
		return nil, err
	}
	if err := t.checkWhole(top); err != nil {
		return nil, err
	}
	if c.Admin != "" {
		if err := t.addPorts([]string{c.Admin}, port{where: top.at("admin"), admin: true}); err != nil {
			return nil, err
		}
	}
	for _, f := range c.leftOut {
		t.barNames(f)
	}
	t.limits.MaxStreams = cmp.Or(c.MaxStreams, streamCapacity(len(t.ports)))
	t.limits.MaxPending = cmp.Or(c.MaxPending, defaultMaxPending)
	return t, nil
}

// checkWhole finds the faults that lie in no one table.
func (t *table) checkWhole(top place) error {
	c := t.cfg
	if len(t.ports) == 0 {
		return top.at("listen").errorf(`nothing to listen on; add listen = [":443"] above the first table`)
	}
	if len(t.routes) == 0 && len(c.Include) == 0 {
		return top.at("route").errorf("there is no route; add a [[route]] with names and backends")
	}
	if len(c.Listen) == 0 && (c.Tunnel == nil || len(c.Tunnel.Listen) == 0) {
		// As happens when listen is written below a [[route]], and so belongs to it.
		for _, r := range t.routes {
			if len(r.Listen) == 0 {
				return r.where.errorf(`no port leads to this route; add listen = [":443"] above the first table`)
			}
		}
	}
	if len(c.Listen) == 0 && c.Tunnel != nil && len(c.Tunnel.Names) > 0 {
		return top.at("tunnel").errorf(`no port leads to the tunnel's names; add listen = [":443"] above the first table`)
	}
	for _, r := range t.routes {
		if err := cmp.Or(t.checkLoop(r, "backends", r.requests), t.checkLoop(r, "publish_backends", r.publishes)); err != nil {
			return err
		}
	}
	return t.checkACME(top)
}

// checkLoop refuses a backend from which a stream would come back to its route,
// and so take every descriptor. It knows only the addresses that are written.
func (t *table) checkLoop(r *route, key string, backends []*backend) error {
	for _, b := range backends {
		for _, p := range t.portsByNumber[b.port] {
			if r.Terminate || p.route != r && (!p.shared() || len(r.Names) == 0 && !r.Default) {
				continue
			}
			local := b.ip.IsLoopback() || b.ip.IsUnspecified() || b.host == "localhost"
			if b.host == p.host || local && overlap(b.host, p.host) {
				return r.where.at(key).errorf("the backend %q is the edge itself, which listens there at %s", b.name, p.where)
			}
		}
	}
	return nil
}

func (t *table) checkACME(top place) error {
	c := t.cfg
	if c.ACME == nil {
		return nil
	}
	if err := c.ACME.Check(); err != nil {
		return top.at("acme").errorf("%w", err)
	}
	switch {
	case len(t.certified) == 0:
	case c.DataDir == "" && c.ACME.Storage == "":
		return top.at("acme").errorf("[acme] needs data_dir, above the first table, to keep the certificate for the route at %s", t.certified[0].where)
	case len(c.Listen) == 0:
		return top.at("acme").errorf("[acme] needs listen, above the first table, for the CA to reach the route at %s", t.certified[0].where)
	}
	return nil
}

func (t *table) addRoute(r *route, certs certificates) error {
	switch {
	case len(r.Names) == 0 && !r.Default && len(r.Listen) == 0:
		return r.where.errorf("nothing leads to this route; give it names, default = true or a listen")
	case len(r.Backends) == 0:
		return r.where.at("backends").errorf(`this route needs backends, such as ["10.0.1.5:4506"]`)
	case r.Default && t.fallback != nil:
		return r.where.at("default").errorf("there is a default route already, at %s", t.fallback.where)
	case !r.Terminate && r.Cert+r.Key != "":
		return r.where.at("cert").errorf("cert and key are used only with terminate = true")
	case !r.Terminate && r.multiplexes():
		return r.where.at("multiplex").errorf("multiplex is used only with terminate = true; where TLS is passed through, the backend decides")
	case r.Default:
		t.fallback, r.label = r, defaultLabel
	case len(r.Listen) > 0:
		r.label = r.Listen[0]
		if strings.HasSuffix(r.label, ":0") {
			r.label += fmt.Sprintf("#%d", len(t.routes)+1)
		}
	}
	t.routes = append(t.routes, r)
	return cmp.Or(
		t.addNames(r),
		t.addPorts(r.Listen, port{where: r.where.at("listen"), route: r}),
		r.parseSources(),
		r.parseBackends("backends", r.Backends, &r.requests),
		r.parseBackends("publish_backends", r.PublishBackends, &r.publishes),
		checkCounts(r.where, count{"max_streams_per_backend", r.MaxStreamsPerBackend}),
		r.check(r.where),
		t.addCertificate(r, certs),
	)
}

func (t *table) addTunnel(where place, certs certificates) error {
	c := t.cfg.Tunnel
	switch {
	case c == nil:
		return nil
	case len(c.Names) == 0 && len(c.Listen) == 0:
		return where.errorf("nothing leads to the tunnel; give it names or a listen")
	case len(c.Names) == 0 && c.Cert+c.Key != "":
		return where.at("cert").errorf("cert and key are used only with names: the tunnel's listen is plain HTTP")
	}
	secure := &route{Route: &Route{Names: c.Names, Terminate: len(c.Names) > 0, Cert: c.Cert, Key: c.Key}, where: where, tunnel: true}
	plain := &route{Route: &Route{}, where: where, label: tunnelLabel, tunnel: true}
	return cmp.Or(
		t.addNames(secure),
		t.addCertificate(secure, certs),
		t.addPorts(c.Listen, port{where: where.at("listen"), route: plain}),
	)
}

func (t *table) addNames(r *route) error {
	where := r.where.at("names")
	for _, pattern := range r.Names {
		name, err := parsePattern(pattern)
		if err != nil {
			return where.errorf("%w", err)
		}
		index, key := t.indexOf(name)
		if other := index[key]; other != nil {
			return where.errorf("the name %q is a duplicate of one at %s", pattern, other.where.at("names"))
		}
		index[key] = r
		r.names = append(r.names, name)
		r.label = r.names[0]
	}
	return nil
}

// addPorts adds a copy of like for each address.
func (t *table) addPorts(addresses []string, like port) error {
	for i, address := range addresses {
		p := like
		var err error
		if p.host, p.number, err = splitAddress(address, `":443" or "192.0.2.1:443"`); err != nil {
			return p.where.errorf("%w", err)
		}
		if p.key = joinAddress(p.host, p.number); p.number == 0 {
			p.key += fmt.Sprintf(" %d of %s", i, p.serves())
		}
		for _, other := range t.portsByNumber[p.number] {
			if p.number != 0 && overlap(p.host, other.host) {
				return p.where.errorf("%q is already listened on, at %s", address, other.where)
			}
		}
		t.ports, t.portByKey[p.key] = append(t.ports, &p), &p
		t.portsByNumber[p.number] = append(t.portsByNumber[p.number], &p)
	}
	return nil
}

func (r *route) parseSources() error {
	for _, text := range r.SourceAddresses {
		source, err := netip.ParseAddr(text)
		if err != nil {
			return r.where.at("source_addresses").errorf("%q is not an IP address", text)
		}
		r.sources = append(r.sources, source.Unmap())
	}
	return nil
}

func (r *route) parseBackends(key string, addresses []string, into *[]*backend) error {
	where := r.where.at(key)
	for _, address := range addresses {
		host, number, err := splitAddress(address, `"10.0.1.5:4506" or "[2001:db8::5]:4506"`)
		if err != nil {
			return where.errorf("%w", err)
		}
		b := &backend{name: joinAddress(host, number), host: host, ip: parseIP(host), port: number}
		switch {
		case host == "" || number == 0:
			return where.errorf("the backend %q needs a host, and a port other than 0", address)
		case slices.ContainsFunc(*into, func(other *backend) bool { return other.name == b.name }):
			return where.errorf("the backend %q is listed twice", address)
		case b.ip.IsValid() && len(r.sources) > 0 && !pickSource(r.sources, b.ip, 0).IsValid():
			return where.errorf("the backend %q cannot be reached from source_addresses, which are of the other IP version", address)
		}
		*into = append(*into, b)
	}
	return nil
}
