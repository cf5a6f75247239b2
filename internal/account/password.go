package account

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/argon2"

	"strait/internal/refusal"
)

// Each hash names the cost that it was made with, so these may be raised.
const (
	argonKiB    = 19 << 10
	argonPasses = 2
	argonCost   = "m=%d,t=%d,p=1"
	saltSize    = 16
	hashSize    = 32
)

// These bound the memory and the processors that logins can take from minions.
const (
	maxHashing        = 2
	maxWaitingHashers = 256
	maxPassword       = 1024
)

// A hashQueue lets a few passwords be hashed at a time.
type hashQueue struct {
	slots   chan struct{}
	waiting atomic.Int64
}

// run waits for a free slot, and does the work in it.
func (p *hashQueue) run(ctx context.Context, work func() error) error {
	defer p.waiting.Add(-1)
	if p.waiting.Add(1) > maxWaitingHashers {
		return refusal.New(refusal.Busy, "too many logins are waiting; try again")
	}
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// hashPassword returns an argon2id hash in the PHC format.
func hashPassword(password string) string {
	salt := make([]byte, saltSize)
	_, _ = rand.Read(salt) // it never fails
	return hashWith(password, salt, argonKiB, argonPasses)
}

func hashWith(password string, salt []byte, kib, passes uint32) string {
	encode := base64.RawStdEncoding.EncodeToString
	sum := argon2.IDKey([]byte(password), salt, passes, kib, 1, hashSize)
	return fmt.Sprintf("$argon2id$v=%d$"+argonCost+"$%s$%s", argon2.Version, kib, passes, encode(salt), encode(sum))
}

func passwordMatches(password, hash string) bool {
	parts := strings.Split(hash, "$")
	if len(parts) != 6 {
		return false
	}
	var kib, passes uint32
	_, errCost := fmt.Sscanf(parts[3], argonCost, &kib, &passes)
	salt, errSalt := base64.RawStdEncoding.DecodeString(parts[4])
	return errCost == nil && errSalt == nil && passes > 0 &&
		subtle.ConstantTimeCompare([]byte(hashWith(password, salt, kib, passes)), []byte(hash)) == 1
}
