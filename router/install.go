package router

import (
	"errors"
	"net"
	"os"

	"go.uber.org/zap"
)

// install puts t in force. All that can fail comes before the swap, and the
// work does not depend on how many streams there are.
func (r *Router) install(t *table, inherited map[string]*net.TCPListener) error {
	old := r.table.Load()
	opened, err := r.bind(t, old, inherited)
	if err == nil {
		err = r.certify(t, old)
	}
	if err != nil {
		closeListeners(opened)
		return err
	}
	openAccounts(t, old)
	r.backends.update(r.ctx, t)
	r.gate.setLimits(&t.limits)
	r.table.Store(t)

	if old.acme != nil && old.acme != t.acme {
		_ = old.acme.Close()
	}
	for key, p := range old.portByKey {
		if t.portByKey[key] == nil {
			r.engine.Remove(key)
			r.log.Info("no longer listening", zap.Stringer("address", p.addr))
		}
	}
	for _, p := range t.ports {
		if l := opened[p.key]; l != nil {
			if addErr := r.engine.Add(p.key, l); addErr != nil {
				err = errors.Join(err, p.where.errorf("cannot accept on %s: %w", p.addr, addErr))
				continue
			}
			r.log.Info("listening", zap.Stringer("address", p.addr), zap.String("for", p.serves()))
		}
	}
	return err
}

// bind opens the ports that t has and old has not, and returns them by key.
func (r *Router) bind(t, old *table, inherited map[string]*net.TCPListener) (map[string]*net.TCPListener, error) {
	// Go would ask for Multipath TCP, which makes every accept cost more.
	var plainTCP net.ListenConfig
	plainTCP.SetMultipathTCP(false)
	opened := map[string]*net.TCPListener{}
	for _, p := range t.ports {
		if before := old.portByKey[p.key]; before != nil {
			p.addr = before.addr
			continue
		}
		l := inherited[p.key]
		delete(inherited, p.key)
		if l == nil {
			address := joinAddress(p.host, p.number)
			fresh, err := plainTCP.Listen(r.ctx, "tcp", address)
			if failed, ok := errors.AsType[*os.SyscallError](err); ok {
				err = failed.Err
			}
			if err != nil {
				return opened, p.where.errorf("cannot listen on %s: %w", address, err)
			}
			l, _ = fresh.(*net.TCPListener)
		}
		p.addr, opened[p.key] = l.Addr(), l
	}
	return opened, nil
}

func closeListeners(listeners map[string]*net.TCPListener) {
	for _, l := range listeners {
		_ = l.Close()
	}
}

// openAccounts gives each route the account of its namesake in old, so that
// limits go on counting the streams that are open.
func openAccounts(t, old *table) {
	accounts := make(map[string]*account, len(old.routes))
	for _, r := range old.routes {
		accounts[r.label] = r.account
	}
	for _, r := range t.routes {
		if r.account = accounts[r.label]; r.account == nil {
			r.account = &account{label: r.label}
		}
		r.account.gate.setLimits(&r.Limits)
	}
}
