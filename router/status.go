package router

import "os"

// Status is a router at one moment. It is what /routes serves, as JSON. Counts
// of bytes and of past streams start again with each process.
type Status struct {
	PID       int              `json:"pid"`
	Streams   int              `json:"streams"`
	Pending   int              `json:"pending"` // of Streams, those still to finish a hello
	Listeners []ListenerStatus `json:"listeners"`
	Routes    []RouteStatus    `json:"routes"`
	Stale     bool             `json:"stale"`              // the last reload failed, or the start left files out
	LeftOut   []string         `json:"left_out,omitempty"` // those files
}

// A ListenerStatus is a bound address and what it is for: "all routes",
// "admin", "tunnel", or the label of a route.
type ListenerStatus struct {
	Address string `json:"address"`
	For     string `json:"for"`
}

// A RouteStatus is one route's part of a [Status].
type RouteStatus struct {
	Route    string          `json:"route"` // its label: its first name, "default", or its first listen
	File     string          `json:"file"`  // where it is written
	Names    []string        `json:"names"`
	Default  bool            `json:"default"`
	Streams  int             `json:"streams"`
	Opened   uint64          `json:"opened"`
	Refused  uint64          `json:"refused"`
	BytesIn  uint64          `json:"bytes_in"`  // from clients
	BytesOut uint64          `json:"bytes_out"` // from backends
	Backends []BackendStatus `json:"backends"`
}

// A BackendStatus is one address of a backend. Its counts cover every route
// that uses it.
type BackendStatus struct {
	Backend  string `json:"backend"`
	Address  string `json:"address"` // empty while the name has none
	Publish  bool   `json:"publish"`
	Up       bool   `json:"up"`
	Streams  int    `json:"streams"`
	Failures uint64 `json:"failures"` // dials for a stream that failed
}

// Status takes time in proportion to the routes, not to the streams.
func (r *Router) Status() Status {
	t, all := r.table.Load(), r.gate.count()
	status := Status{PID: os.Getpid(), Streams: int(all.streams), Pending: int(all.pending), Stale: r.stale.Load()}
	for _, f := range t.cfg.leftOut {
		status.LeftOut = append(status.LeftOut, f.path)
	}
	for _, p := range t.ports {
		status.Listeners = append(status.Listeners, ListenerStatus{p.addr.String(), p.serves()})
	}
	for _, route := range t.routes {
		a, file := route.account, ""
		if route.file != nil {
			file = route.file.Name()
		}
		status.Routes = append(status.Routes, RouteStatus{
			Route:    route.label,
			File:     file,
			Names:    append([]string{}, route.names...),
			Default:  route.Default,
			Streams:  int(a.gate.count().streams),
			Opened:   a.opened.Load(),
			Refused:  a.refused.Load(),
			BytesIn:  a.meter.In.Load(),
			BytesOut: a.meter.Out.Load(),
			Backends: append(poolStatus(route.requests, false), poolStatus(route.publishes, true)...),
		})
	}
	return status
}

func poolStatus(pool []*backend, publish bool) []BackendStatus {
	var all []BackendStatus
	for _, b := range pool {
		endpoints := b.endpoints()
		if len(endpoints) == 0 {
			all = append(all, BackendStatus{Backend: b.name, Publish: publish})
		}
		for _, e := range endpoints {
			all = append(all, BackendStatus{b.name, e.addr.String(), publish, !e.down.Load(), int(e.streams.Load()), e.failures.Load()})
		}
	}
	return all
}
