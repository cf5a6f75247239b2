package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"runtime/pprof"
	"time"

	"go.uber.org/zap"

	"strait/internal/daemon"
	sessions "strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/quota"
	"strait/internal/tenant"
	"strait/internal/value"
)

// returningAtOnce is how many of a node's simulated minions may wait for their return to be acknowledged.
const returningAtOnce = 1024

// A nodePlan is what one node process is to be. Its share of the minions is those whose number leaves Index over
// millionNodes.
type nodePlan struct {
	Config, Control string // a file, and an address
	Index, Minions  int
}

// A simulatedNode is a real master, to which minions subscribe and return by function calls. They take the gateway's place.
type simulatedNode struct {
	nodePlan
	server  *master.Server
	active  *tenant.Active
	due     chan delivered
	profile *os.File
}

type delivered struct {
	to  *simulatedStream
	job *jobs.Publish
}

// serveSimulated runs a node until it is killed, and takes the bench's orders over HTTP.
func serveSimulated(t lab.T, plan string) {
	n := &simulatedNode{}
	must(t, json.Unmarshal([]byte(plan), &n.nodePlan))
	cfg, err := master.LoadConfig(n.Config)
	must(t, err)
	logger, err := zap.NewProduction()
	must(t, err)
	n.server, err = master.Open(context.Background(), cfg, logger)
	must(t, err)
	operators, err := n.server.OpenAPI()
	must(t, err)
	go daemon.PaceGC(context.Background(), n.server.RestingBytes)
	must(t, errors.Join(n.server.Listen(), operators.Listen()))

	orders := http.NewServeMux()
	for name, do := range map[string]func(ctx context.Context, argument string) (int64, error){
		"load": n.load, "subscribe": n.subscribe, "present": n.countPresent, "heap": liveHeap,
		"start-profile": n.startProfile, "stop-profile": n.stopProfile,
	} {
		orders.HandleFunc("/"+name, func(w http.ResponseWriter, r *http.Request) {
			answer, err := do(r.Context(), r.FormValue("argument"))
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			_ = json.NewEncoder(w).Encode(answer) // the bench reports an answer that is missing
		})
	}
	must(t, http.ListenAndServe(n.Control, orders))
}

func (n *simulatedNode) load(ctx context.Context, _ string) (_ int64, err error) {
	for _, t := range n.server.Registry().Tenants() {
		if t.Name() == largeTenant {
			t.Activity.Connections.Add(1) // which keeps it loaded
			n.active, err = t.Activate(ctx)
		}
	}
	return 0, err
}

// subscribe does for the node's share of the minions what the gateway does once it knows whose a subscription is.
func (n *simulatedNode) subscribe(context.Context, string) (int64, error) {
	h := n.active.Handle()
	n.due = make(chan delivered, n.Minions/millionNodes+1)
	for range returningAtOnce {
		go n.answerJobs()
	}
	for i := n.Index; i < n.Minions; i += millionNodes {
		st := &simulatedStream{node: n, minion: h.Fleet.Roster.Lookup(millionID(i)), source: millionAddress(i)}
		if err := h.Fleet.Sessions.AddStream(st, st.minion, h.Fleet.Config); err != nil {
			return 0, err
		}
		h.Trust.Note(st.minion.ID)
		h.Jobs.Subscribe(st.minion.ID, st)
	}
	return 0, nil
}

func (n *simulatedNode) countPresent(ctx context.Context, _ string) (int64, error) {
	present, err := n.active.Handle().Fleet.Present(ctx)
	return int64(len(present)), err
}

func (n *simulatedNode) answerJobs() {
	const tries = 3 // as a stock minion makes
	for next := range n.due {
		m := next.to.minion
		job, err := next.job.Load(m.ID), error(nil)
		for range tries {
			if err = n.takeReturn(m, job); err == nil {
				break
			}
		}
		if err != nil {
			log.Fatalf("%s cannot return: %v", m.ID, err)
		}
	}
}

// takeReturn does what the gateway does once it has opened a return's box.
func (n *simulatedNode) takeReturn(m *roster.Member, job *value.Map) error {
	h := n.active.Handle()
	ctx, cancel := context.WithTimeout(n.active.Context(), requestWait)
	defer cancel()
	h.Tenant.Activity.CountRequest()
	m.Contact.Hear()
	if err := h.Quota.Check(ctx, m, quota.ForReturns); err != nil {
		return err
	}
	load := value.MapOf("cmd", "_return", "id", m.ID, "jid", job.Get("jid"), "fun", job.Get("fun"), "fun_args", []any{},
		"return", true, "retcode", 0, "success", true)
	serial, err := h.Jobs.Return(ctx, m.ID, load, func() error { return errors.New("the master does not know the job") })
	if err != nil {
		return err
	}
	return h.Highstates.Record(ctx, m, serial, load)
}

func liveHeap(context.Context, string) (int64, error) {
	runtime.GC()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	return int64(live[0].Value.Uint64()), nil
}

func (n *simulatedNode) startProfile(_ context.Context, path string) (_ int64, err error) {
	if n.profile, err = os.Create(filepath.Clean(path + ".cpu")); err != nil {
		return 0, err
	}
	return 0, pprof.StartCPUProfile(n.profile)
}

// stopProfile also writes what the heap held at its last collection.
func (n *simulatedNode) stopProfile(_ context.Context, path string) (int64, error) {
	pprof.StopCPUProfile()
	heap, err := os.Create(filepath.Clean(path + ".heap"))
	if err != nil {
		return 0, err
	}
	return 0, errors.Join(pprof.WriteHeapProfile(heap), heap.Close(), n.profile.Close())
}

// A simulatedStream is a subscription without a socket. It implements fleet.Stream and jobs.Stream.
type simulatedStream struct {
	node   *simulatedNode
	minion *roster.Member
	source netip.Addr
}

func (st *simulatedStream) Send(job *jobs.Publish) {
	st.minion.Contact.Ask()
	st.node.due <- delivered{st, job}
}

func (st *simulatedStream) Ping(string, bool) {
	st.minion.Contact.Hear()
	st.node.active.Handle().Fleet.Sessions.ShareAnswer(st.minion.ID)
}

func (st *simulatedStream) Close() { st.Drop(errors.New("it was closed")) }
func (st *simulatedStream) Drop(why error) {
	log.Fatalf("%s has lost its stream: %v", st.minion.ID, why)
}

func (st *simulatedStream) Source() netip.Addr         { return st.source }
func (*simulatedStream) Info() sessions.StreamInfo     { return sessions.StreamInfo{} }
func (*simulatedStream) DropIfLackingTLS()             {}
func (*simulatedStream) BeatIfIdle(time.Time)          {}
func (*simulatedStream) Listening()                    {}
func (*simulatedStream) ReportReconnects(string, bool) {}
func (*simulatedStream) Flush()                        {}
