package router

import (
	"context"
	"net/netip"
	"time"

	"strait/internal/alpn"
	"strait/internal/config"
	straittls "strait/tls"
)

// The defaults, for fields of a [Config] that are zero.
const (
	defaultMaxHello         = 64 << 10
	defaultMaxPending       = 10_000
	defaultMaxLoops         = 8
	defaultDrainRate        = 100
	defaultHelloTimeout     = 10 * time.Second
	defaultConnectTimeout   = 5 * time.Second
	defaultHalfCloseTimeout = time.Minute
	defaultKeepAlive        = 2 * time.Minute // below the idle limits of cloud NATs
	defaultHealthInterval   = 2 * time.Second
	defaultResolveInterval  = 30 * time.Second
)

type (
	// A Duration is a time.Duration that TOML writes as "10s", or in seconds.
	Duration = config.Duration
	// A Size is a number of bytes that TOML may write as "64KiB".
	Size = config.Size
	// Ranges is a list of netip.Prefix that TOML writes as CIDRs or addresses.
	Ranges = config.Ranges
)

// Config is the edge's configuration file. Any field left zero has its default.
type Config struct {
	Listen    []string `toml:"listen"`     // the ports that routes share
	Admin     string   `toml:"admin"`      // serves /metrics, /healthz and /routes
	DataDir   string   `toml:"data_dir"`   // needed only for ACME
	PIDFile   string   `toml:"pid_file"`   // written by the edge command, not by this package
	ProxyFrom Ranges   `toml:"proxy_from"` // these peers must send a PROXY header; no other may

	// Limits of the whole edge. MaxStreams defaults to what the process has
	// descriptors for, and MaxPending to 10,000.
	Limits

	MaxHello         Size     `toml:"max_hello"`          // with any PROXY header
	HelloTimeout     Duration `toml:"hello_timeout"`      // for the same, from accept
	ConnectTimeout   Duration `toml:"connect_timeout"`    // for each backend tried
	HalfCloseTimeout Duration `toml:"half_close_timeout"` // of silence, once one direction has ended
	KeepAlive        Duration `toml:"keepalive"`          // of silence before TCP probes a peer
	HealthInterval   Duration `toml:"health_interval"`
	ResolveInterval  Duration `toml:"resolve_interval"`
	DrainRate        int      `toml:"drain_rate"`  // terminated streams closed a second, after an upgrade
	Loops            int      `toml:"loops"`       // event loops; a reload does not change it
	LogStreams       bool     `toml:"log_streams"` // a line for each closed stream

	// Include names further files of routes. LoadConfig appends theirs to Routes.
	Include Patterns `toml:"include"`

	Routes []Route               `toml:"route"`
	Tunnel *Tunnel               `toml:"tunnel"`
	ACME   *straittls.ACMEConfig `toml:"acme"`

	// Set by LoadConfig.
	file      *config.File
	ownRoutes int // how many of Routes are in file
	included  []*routeFile
	leftOut   []*routeFile // see salvage

	// For tests.
	plain  bool // use the relay of other systems on Linux too
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Route says where some streams go.
type Route struct {
	Names   []string `toml:"names"`   // exact names win, then the longest wildcard
	Default bool     `toml:"default"` // takes streams that name nothing, never an unknown name
	Listen  []string `toml:"listen"`  // ports of its own, where no name is needed

	Backends             []string `toml:"backends"`
	PublishBackends      []string `toml:"publish_backends"` // for clients that offer PublishALPN
	SourceAddresses      []string `toml:"source_addresses"` // to call the backends from, in turn
	ProxyProtocol        bool     `toml:"proxy_protocol"`   // version 2, with the name as its authority
	MaxStreamsPerBackend int      `toml:"max_streams_per_backend"`

	Terminate bool   `toml:"terminate"` // end TLS here: with Cert and Key, or else through ACME
	Cert      string `toml:"cert"`
	Key       string `toml:"key"`
	// Multiplex takes all of a relay's streams in one connection, where TLS
	// ends here. Nil means true if there are PublishBackends.
	Multiplex *bool `toml:"multiplex"`

	Limits

	// Set by LoadConfig.
	file *config.File
	item int    // its place among the routes of file, from 1
	text string // as it is written there; see parseRoutes
}

// PublishALPN is the ALPN value that selects a route's PublishBackends.
const PublishALPN = alpn.Publish

// Limits say who may open streams, and how many. Zero is no limit. A source is
// an IPv4 address or an IPv6 /64. A stream is pending for the edge until its
// hello (or its handshake, if TLS ends here) is complete, and for a route until
// a backend has answered.
type Limits struct {
	Allow               Ranges `toml:"allow"` // if set, nobody else may
	Deny                Ranges `toml:"deny"`  // wins over Allow
	MaxStreams          int    `toml:"max_streams"`
	MaxStreamsPerSource int    `toml:"max_streams_per_source"`
	MaxPending          int    `toml:"max_pending"`
	MaxPendingPerSource int    `toml:"max_pending_per_source"`
	MaxRate             int    `toml:"max_rate"` // new streams a second, and the size of a burst
	MaxRatePerSource    int    `toml:"max_rate_per_source"`
}

// A Tunnel takes streams from WebSockets at /tunnel, and routes them as usual.
type Tunnel struct {
	Names []string `toml:"names"` // TLS ends here: with Cert and Key, or else through ACME
	Cert  string   `toml:"cert"`
	Key   string   `toml:"key"`

	Listen        []string `toml:"listen"`         // plain HTTP, for a balancer that has ended TLS
	ForwardedFrom Ranges   `toml:"forwarded_from"` // balancers whose X-Forwarded-For is believed
}
