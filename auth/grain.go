package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"time"

	"strait/internal/value"
)

// SignedGrain is the grain in which a minion keeps its signed grains: one text, or a list of them.
const SignedGrain = "strait_signed"

// A signed grain is grainPrefix, the grains as JSON, the expiry in Unix seconds and the HMAC, joined by dots.
const grainPrefix = "straitsig1"

// A GrainSigner signs and checks the grains of one minion.
type GrainSigner struct {
	Key    []byte // held only by masters
	Tenant string
	ID     string
	// Generation counts the revocations for this id. What an earlier generation signed is void.
	Generation int64
}

// Sign returns the text that gives the minion these grains until expires.
func (s GrainSigner) Sign(grains *value.Map, expires time.Time) string {
	encoded, expiry := base64.RawURLEncoding.EncodeToString(value.JSON(grains)), strconv.FormatInt(expires.Unix(), 10)
	return strings.Join([]string{grainPrefix, encoded, expiry, s.mac(encoded, expiry)}, ".")
}

// Verify returns the grains in a text from Sign, and when they expire.
func (s GrainSigner) Verify(text string, now time.Time) (*value.Map, time.Time, error) {
	parts := strings.SplitN(strings.TrimSpace(text), ".", 4)
	if len(parts) != 4 || parts[0] != grainPrefix {
		return nil, time.Time{}, errors.New("not a signed grain")
	}
	encoded, expiry, mac := parts[1], parts[2], parts[3]
	if !hmac.Equal([]byte(mac), []byte(s.mac(encoded, expiry))) {
		return nil, time.Time{}, errors.New("the signed grain is altered, revoked, or for another minion or tenant")
	}
	seconds, errExpiry := strconv.ParseInt(expiry, 10, 64)
	packed, errGrains := base64.RawURLEncoding.DecodeString(encoded)
	grains, expires := &value.Map{}, time.Unix(seconds, 0)
	if err := errors.Join(errExpiry, errGrains, grains.UnmarshalJSON(packed)); err != nil {
		return nil, time.Time{}, err
	}
	if !now.Before(expires) {
		return nil, time.Time{}, errors.New("the signed grain has expired")
	}
	return grains, expires, nil
}

func (s GrainSigner) mac(grains, expiry string) string {
	mac := hmac.New(sha256.New, s.Key)
	mac.Write(joinFields(grainPrefix, s.Tenant, s.ID, strconv.FormatInt(s.Generation, 10), grains, expiry))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
