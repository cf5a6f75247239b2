package roster

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

const (
	// keepDeeds is how many of a minion's latest requests are known by their nonces.
	keepDeeds = 64
	// clockSlack is how far behind its later requests a minion's request may be: it may have been retried for minutes.
	clockSlack = 10 * time.Minute
	// triesSpan is how far apart a minion's tries of one request may be.
	triesSpan = 3 * time.Minute
)

// ErrReplayed refuses a request that is too old to tell from one that was done.
var ErrReplayed = errors.New("the request is far older than others from this minion; it was replayed, or the minion's clock was set back")

var nonceSeed = maphash.MakeSeed()

// A history keeps a minion's requests from being done twice, whether the minion retries or someone replays them.
type history struct {
	mu        sync.Mutex
	deeds     []deed
	forgotten int64 // the newest time among the deeds that have been dropped
	epoch     int64 // of the keys when that was set
}

type deed struct {
	nonce   uint64
	content uint64 // of a [Report]
	time    int64
	answer  any
}

// Once calls do, unless it did for this nonce: then it gives the same answer. The time is the minion's own, in Unix
// seconds, so no clocks need to agree; envelope version 2 has none, and gives 0. One minion's calls run one at a time.
func (m *Member) Once(c Clock, nonce string, sent int64, do func() (any, error)) (any, error) {
	return m.ReportOnce(c, Report{Nonce: nonce, Sent: sent}, do)
}

// A Report is a request that a minion may send several times, each under a new nonce.
type Report struct {
	Nonce   string
	Sent    int64
	Content []byte // is the same each time
	Late    bool   // it was held up, so another with its content is an earlier try, and not an earlier run
}

// ReportOnce is Once, which also knows a late report by its content.
func (m *Member) ReportOnce(c Clock, r Report, do func() (any, error)) (any, error) {
	this := deed{nonce: maphash.String(nonceSeed, r.Nonce), content: maphash.Bytes(nonceSeed, r.Content), time: r.Sent}
	same := func(d deed) bool {
		near := r.Sent == 0 || max(d.time-r.Sent, r.Sent-d.time) <= int64(triesSpan.Seconds())
		return r.Nonce != "" && d.nonce == this.nonce || r.Late && near && d.content == this.content
	}
	h := &m.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if i := slices.IndexFunc(h.deeds, same); i >= 0 {
		return h.deeds[i].answer, nil
	}
	// Old boxes die with their keys, so a minion whose clock was set back is forgiven when those have changed.
	if epoch := m.Epoch(c); epoch > h.epoch+1 {
		h.forgotten, h.epoch = 0, epoch
	}
	if r.Sent != 0 && r.Sent < h.forgotten-int64(clockSlack.Seconds()) {
		return nil, ErrReplayed
	}
	var err error
	if this.answer, err = do(); err != nil {
		return nil, err
	}
	if len(h.deeds) == keepDeeds {
		h.forgotten = max(h.forgotten, h.deeds[0].time)
		h.deeds = slices.Delete(h.deeds, 0, 1)
	}
	h.deeds = append(h.deeds, this)
	return this.answer, nil
}
