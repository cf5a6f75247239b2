package minion

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/disk"
	"strait/internal/minion/agent"
	"strait/internal/minion/channel"
	"strait/internal/minion/service"
	"strait/internal/value"
)

const (
	// firstPingTimeout is how long a minion may take from its start to its first answer.
	firstPingTimeout = 3 * time.Minute
	// pingAgainAfter covers a ping that was sent to the subscription of the minion's last process. It doubles each time.
	pingAgainAfter = 5 * time.Second
	pingPollEvery  = 500 * time.Millisecond
	// oldKeySuffix marks the earlier master's key, until the new master has had its answer.
	oldKeySuffix = ".before-join"
)

// A startup is a join with --start. Either the machine ends up answering its new master, or it is put back as it was.
type startup struct {
	*plan
	remarks  io.Writer
	services []*service.Service // ours, and then the stock minion's if there is a relay
	restores []func() error     // one for each file that may have changed
}

// newStartup changes nothing.
func newStartup(p *plan, remarks io.Writer) (*startup, error) {
	s, kinds := &startup{plan: p, remarks: remarks}, []service.Kind{service.Agent}
	if p.Relay {
		kinds = []service.Kind{service.Relay, service.Stock}
	}
	config, err := filepath.Abs(p.Path)
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		one, err := service.Open(kind, config)
		if err != nil {
			return nil, err
		}
		s.services = append(s.services, one)
	}
	return s, nil
}

func (s *startup) run(ctx context.Context, token auth.JoinToken) error {
	err := s.switchOver(ctx, token)
	if err == nil {
		return os.RemoveAll(filepath.Join(s.pkiDir, agent.MasterKeyFile+oldKeySuffix))
	}
	fmt.Fprintln(s.remarks, "putting the files and services back as they were")
	if failed := s.rollBack(); failed != nil {
		return fmt.Errorf("%w\nand not everything could be put back: %w", err, failed)
	}
	return fmt.Errorf("%w\nthe files and services are as they were", err)
}

// switchOver leaves the minion with its old master until the new one has accepted the key.
func (s *startup) switchOver(ctx context.Context, token auth.JoinToken) error {
	if _, err := agent.EnsureKey(s.pkiDir); err != nil {
		return err
	}
	if err := s.writeFiles(s.files); err != nil {
		return err
	}
	cfg, err := s.identity()
	if err != nil {
		return err
	}
	cfg.PKIDir = "" // the master's key is left for the minion to pin
	if err := s.enrol(ctx, cfg, token, s.remarks); err != nil {
		return err
	}
	for i, one := range s.services {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if isMinion := i == len(s.services)-1; isMinion {
			if err := errors.Join(s.writeFiles(s.stockFiles), s.setMasterKeyAside()); err != nil {
				return err
			}
		}
		if err := one.Start(); err != nil {
			return err
		}
		fmt.Fprintln(s.remarks, "started", one)
	}
	return s.awaitPing(ctx, cfg)
}

func (s *startup) writeFiles(files []plannedFile) error {
	for _, f := range files {
		restore := func() error { return os.RemoveAll(f.path) }
		if info, err := os.Stat(f.path); err == nil {
			old := plannedFile{path: f.path, mode: info.Mode().Perm()}
			if old.text, err = os.ReadFile(f.path); err != nil {
				return err
			}
			restore = func() error {
				return errors.Join(disk.Write(old.path, old.text, old.mode), os.Chmod(old.path, old.mode))
			}
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.restores = append(s.restores, restore)
		if err := f.write(s.remarks); err != nil {
			return err
		}
	}
	return nil
}

// setMasterKeyAside needs no --force. The token has proven the new master, and a failure brings the old key back.
func (s *startup) setMasterKeyAside() error {
	path := filepath.Join(s.pkiDir, agent.MasterKeyFile)
	err := os.Rename(path, path+oldKeySuffix)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.restores = append(s.restores, func() error { return os.RemoveAll(path) })
	case err != nil:
		return err
	default:
		s.restores = append(s.restores, func() error { return os.Rename(path+oldKeySuffix, path) })
	}
	return nil
}

// awaitPing has the master send test.ping, until the running minion answers. We only ask, and never subscribe.
func (s *startup) awaitPing(ctx context.Context, cfg agent.Config) error {
	fmt.Fprintf(s.remarks, "waiting for %s to answer a ping\n", s.id)
	ctx, cancel := context.WithTimeoutCause(ctx, firstPingTimeout, fmt.Errorf("gave up after %v", firstPingTimeout))
	defer cancel()
	cfg.SignMessages, cfg.RequestTimeout = true, answerLimit // a tenant may demand signatures
	a, err := agent.New(cfg, zap.NewNop())
	if err != nil {
		return err
	}
	client, err := a.Client(cfg.Masters[0])
	if err != nil {
		return err
	}
	defer client.Close()

	p := pinger{client: client, state: "it has not connected"}
	for !p.poll(ctx) {
		select {
		case <-ctx.Done():
			logs := s.services[0].Log()
			if s.Relay {
				logs += ", and " + s.services[1].Log()
			}
			return fmt.Errorf("%s has not answered a ping (%s): %w; see %s", s.id, p.state, context.Cause(ctx), logs)
		case <-time.After(pingPollEvery):
		}
	}
	fmt.Fprintf(s.remarks, "%s answered the master's ping\n", s.id)
	return nil
}

// A pinger has pings sent, ever more seldom. An answer to any counts, since a busy machine may be slow to give one.
type pinger struct {
	client *channel.Client
	jids   []string
	next   time.Time // of another ping
	state  string    // why there is no answer yet
}

// poll reports whether a ping has been answered.
func (p *pinger) poll(ctx context.Context) bool {
	if slices.ContainsFunc(p.jids, func(jid string) bool { return p.ask(ctx, jid) == true }) {
		return true
	}
	if time.Now().Before(p.next) {
		return false
	}
	switch reply := p.ask(ctx, "").(type) {
	case string:
		if reply != "" {
			p.next = time.Now().Add(pingAgainAfter << len(p.jids))
			p.jids, p.state = append(p.jids, reply), "it has connected"
		}
	case bool:
		p.state = "the master would not send one, and its log says why"
	}
	return false
}

// ask returns the master's reply about a ping, or nil. The jid "" asks for a new ping.
func (p *pinger) ask(ctx context.Context, jid string) any {
	reply, err := p.client.Request(ctx, value.MapOf("cmd", "strait_ping", "jid", jid))
	if err != nil && ctx.Err() == nil {
		p.state = err.Error()
	}
	return reply
}

// rollBack restores the files while the services are stopped, so that none writes a key meanwhile.
func (s *startup) rollBack() error {
	var failures []error
	for _, one := range slices.Backward(s.services) {
		failures = append(failures, one.Withdraw())
	}
	for _, restore := range slices.Backward(s.restores) {
		failures = append(failures, restore())
	}
	for _, one := range s.services {
		failures = append(failures, one.Resume())
	}
	return errors.Join(failures...)
}
