package roster

import (
	"crypto/rsa"
	"encoding/binary"
	"iter"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"strait/auth"
	"strait/internal/store"
	"strait/internal/wire"
)

// maxGrace is how long into an epoch the keys of the one before still open a request.
const maxGrace = 10 * time.Minute

// A Member is one key of one id, in one state. When that changes it is gone, and another takes its place.
type Member struct {
	ID        string
	State     store.KeyState
	PublicKey string
	// Rendering is the owner's, to keep one minion from having more than one pillar compiled at a time.
	Rendering sync.Mutex
	// Stored is the owner's, for use within Once: the bytes of the minion's rows when they were last counted, that time
	// in microseconds, and the bytes that it has sent since.
	Stored struct{ Bytes, Counted, Since int64 }
	// Contact is the owner's too.
	Contact Contact

	roster         *Roster
	salt           []byte
	gone           atomic.Bool
	version, suite atomic.Int32
	keys           atomic.Pointer[Keys]
	history        history

	// These are under the roster's lock.
	signedInFrom netip.Addr // where its key was last sent
	address      netip.Addr // where a box of its last came from
	kept         bool       // by the tidy that is under way
}

// Accepted reports whether the key is accepted, and still the id's. A nil *Member is not.
func (m *Member) Accepted() bool { return m != nil && m.State == store.Accepted && !m.gone.Load() }

// Version returns the highest envelope version that the key has proven, or 0.
func (m *Member) Version() int { return int(m.version.Load()) }

// Old reports whether the key may still send envelope version 2.
func (m *Member) Old() bool { return m.Version() < 3 }

// Suite returns the algorithms that the minion last used.
func (m *Member) Suite() auth.Suite { return auth.Suite(m.suite.Load()) }

// RSA returns the public key.
func (m *Member) RSA() (*rsa.PublicKey, error) { return auth.ParsePublicKey([]byte(m.PublicKey)) }

// A Clock says which keys are current. Each minion's change once a Period, or never if that is zero.
type Clock struct {
	Now    time.Time
	Period time.Duration
}

func (c Clock) grace() time.Duration { return min(maxGrace, c.Period/2) }

// Keys are a member's AES keys for one epoch.
type Keys struct {
	auth.Keys
	Epoch int64
	// Voucher is where the owner keeps the master's signature of the AES key.
	Voucher atomic.Pointer[Voucher]

	secrets  *Secrets
	previous atomic.Pointer[Keys]
}

// A Voucher is a signature, and who made it.
type Voucher struct {
	Master    *auth.Master
	Signature []byte
}

// Epoch returns the number of the member's current keys. It follows from the time, so nodes agree without a word, and
// the salt spreads the minions' changes evenly over the period, so they cause no storm.
func (m *Member) Epoch(c Clock) int64 {
	epoch, _ := m.epoch(c)
	return epoch
}

func (m *Member) epoch(c Clock) (epoch int64, age time.Duration) {
	if c.Period <= 0 {
		return 0, maxGrace
	}
	period := int64(c.Period)
	t := c.Now.UnixNano() + int64(binary.BigEndian.Uint64(m.salt)>>1)%period
	return t / period, time.Duration(t % period)
}

// Keys returns the member's current keys.
func (m *Member) Keys(c Clock) *Keys {
	epoch := m.Epoch(c)
	keys := m.keys.Load()
	if keys == nil || keys.Epoch != epoch || keys.secrets != m.roster.secrets.Load() {
		keys = m.derive(c, epoch)
		m.keys.Store(keys)
	}
	return keys
}

// Previous returns the keys that were current a moment ago, or nil. A request under them may still be on its way.
func (m *Member) Previous(c Clock) *Keys {
	epoch, age := m.epoch(c)
	if c.Period <= 0 || age >= c.grace() {
		return nil
	}
	current := m.Keys(c)
	if current.previous.Load() == nil {
		current.previous.Store(m.derive(c, epoch-1))
	}
	return current.previous.Load()
}

// inUse yields the AES keys that open the member's boxes: none unless it is accepted.
func (m *Member) inUse(c Clock) iter.Seq[*wire.Key] {
	return func(yield func(*wire.Key) bool) {
		if !m.Accepted() || !yield(m.Keys(c).AES) {
			return
		}
		if previous := m.Previous(c); previous != nil {
			yield(previous.AES)
		}
	}
}

// steady returns for how long the keys in use have been the same, and will be. The clock must have a period.
func (m *Member) steady(c Clock) (past, left time.Duration) {
	_, age := m.epoch(c)
	if age < c.grace() {
		return age, c.grace() - age
	}
	return age - c.grace(), c.Period - age
}

func (m *Member) derive(c Clock, epoch int64) *Keys {
	secrets := m.roster.secrets.Load()
	secret := secrets.Current
	if secrets.Previous != nil && c.Period > 0 && epoch <= m.Epoch(Clock{secrets.From, c.Period}) {
		secret = secrets.Previous
	}
	seed := auth.Seed{ID: m.ID, PublicKey: m.PublicKey, Salt: m.salt}
	return &Keys{Keys: auth.DeriveKeys(secret, seed, epoch), Epoch: epoch, secrets: secrets}
}
