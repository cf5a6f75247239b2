package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
)

// JoinGrain is the grain in which a minion presents its join token, among its autosign_grains.
const JoinGrain = "strait_join"

const tokenPrefix = "strait1_"

// A JoinToken is all that a new minion needs: where its master is, how to know it, and the secret that enrols it.
type JoinToken struct {
	Secret        string `json:"secret"`
	Address       string `json:"address"`          // host:port
	Name          string `json:"name,omitempty"`   // for SNI, and to check the certificate against
	CAFingerprint string `json:"ca,omitempty"`     // empty if the master's certificate is from a public CA
	Tunnel        string `json:"tunnel,omitempty"` // a wss:// URL
	// SigningKey, in the form of PublicText, is there if the master will send the minion a signed key.
	SigningKey string `json:"signing_key,omitempty"`
}

// Text returns the token as one word that is safe in a shell and in YAML.
func (t JoinToken) Text() string {
	packed, _ := json.Marshal(t) // strings always marshal
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(packed)
}

// ParseJoinToken reads the form that Text writes, even if a terminal or a mail has folded it, or put it in quotes.
func ParseJoinToken(text string) (t JoinToken, err error) {
	word := strings.Trim(strings.Join(strings.Fields(text), ""), "\"'`‘’“”")
	encoded, ok := strings.CutPrefix(word, tokenPrefix)
	if !ok {
		return t, errors.New("not a join token: one starts with " + tokenPrefix)
	}
	packed, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(packed, &t) != nil || t.Secret == "" {
		return JoinToken{}, errors.New("the join token is damaged; was all of it copied?")
	}
	return t, nil
}

// Hash returns what a master keeps of the token. The secret is random and long, so one round of hashing is enough.
func (t JoinToken) Hash() string {
	sum := sha256.Sum256([]byte(t.Secret))
	return hex.EncodeToString(sum[:])
}
