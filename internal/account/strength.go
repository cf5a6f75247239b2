package account

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"strait/internal/refusal"
)

const (
	minPassword = 12 // characters
	// minUnguessed is how many different characters a password must have, apart from its common words and runs.
	minUnguessed = 5
	// minRun is the length from which a run such as "1234" or "qwer" counts as guessed.
	minRun = 4
)

// commonWords are what guessers try first against a Salt master. A word comes before any that is part of it.
var commonWords = []string{
	"password", "passw0rd", "p@ssw0rd", "p@ssword", "passwd", "passphrase", "administrator", "admin", "changeme", "letmein", "welcome",
	"iloveyou", "secret", "default", "saltstack", "salt", "strait", "master", "minion", "root", "test",
}

// runs are the orders in which people type characters when they do not choose them.
var runs = []string{"01234567890123456789", "abcdefghijklmnopqrstuvwxyz", "qwertyuiopasdfghjklzxcvbnm", "1qaz2wsx3edc4rfv", "1q2w3e4r5t6y"}

// checkNewPassword refuses a password that is soon guessed. A login never asks it, so an older password keeps working.
func checkNewPassword(password, user string) error {
	switch {
	case len(password) > maxPassword:
		return refusal.Invalidf("a password may have at most %d bytes", maxPassword)
	case !utf8.ValidString(password) || strings.ContainsFunc(password, isUntypable):
		return refusal.Invalidf("the password has characters that nobody can type; if it comes from a file, save that as UTF-8")
	case utf8.RuneCountInString(password) < minPassword:
		return refusal.Invalidf("the password is too short: it needs at least %d characters", minPassword)
	}
	rest := strings.ToLower(password)
	for _, word := range commonWords {
		rest = strings.ReplaceAll(rest, word, "")
	}
	if len(user) >= 3 {
		rest = strings.ReplaceAll(rest, strings.ToLower(user), "")
	}
	different := []rune(withoutRuns(rest))
	slices.Sort(different)
	if len(slices.Compact(different)) < minUnguessed {
		return refusal.Invalidf("the password is too easy to guess: it is mostly repeats, runs such as 1234, common words or the user's name")
	}
	return nil
}

func isUntypable(r rune) bool { return unicode.IsControl(r) && r != '\t' || r == utf8.RuneError }

func withoutRuns(text string) string {
	var rest strings.Builder
	for text != "" {
		n := 0
		for n < len(text) && isRun(text[:n+1]) {
			n++
		}
		if n < minRun {
			n = 1
			rest.WriteByte(text[0])
		}
		text = text[n:]
	}
	return rest.String()
}

// isRun reports whether text is part of a run, forwards or backwards.
func isRun(text string) bool {
	backwards := []byte(text)
	slices.Reverse(backwards)
	return slices.ContainsFunc(runs, func(run string) bool { return strings.Contains(run, text) || strings.Contains(run, string(backwards)) })
}
