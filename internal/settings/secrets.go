package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"strait/internal/value"
)

// Hidden stands for a secret wherever settings are shown.
const Hidden = "(hidden)"

var (
	secretName = regexp.MustCompile(`(?i)(password|passwd|passphrase|secret|secret_?id|token|credentials?|bindpw|(priv|private|api|secret|access)_?key|(^|[._-])(key|pass|pwd)|authorization)$`)
	// urlSecret finds a password in a URL, or a token in the place of a name.
	urlSecret = regexp.MustCompile(`(?i)(\w+://[^/\s:@]*:)[^/\s]*@|(https?://)[^/\s]*@`)
	// querySecret finds a URL's parameter such as access_token.
	querySecret = regexp.MustCompile(`(?i)([?&][\w.-]*(?:password|secret|token|key|sig|signature)=)[^&#\s"]+`)
)

// hiddenForm returns how a scalar under a name is shown.
func hiddenForm(name string, v any) any {
	text, isText := v.(string)
	_, isNumber := v.(int64)
	switch {
	case (text != "" || isNumber) && secretName.MatchString(name), strings.Contains(text, "PRIVATE KEY"):
		return Hidden
	case isText:
		return hideInURLs(text)
	}
	return v
}

func hideInURLs(text string) string {
	return querySecret.ReplaceAllString(urlSecret.ReplaceAllString(text, "${1}${2}"+Hidden+"@"), "${1}"+Hidden)
}

// A visitor returns what is to replace a secret, or Hidden. The place has the names that lead there, and no positions.
type visitor func(place string, secret, hidden any) any

// mapSecrets returns a copy of v, which is under name, with each secret replaced.
func mapSecrets(name, place string, v any, visit visitor) any {
	switch v := v.(type) {
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = mapSecrets("", place, item, visit)
		}
		return list
	case *value.Map:
		table := &value.Map{}
		for key, item := range v.All() {
			inner := value.Str(hiddenForm("", key)) // in Salt's form of a remote, the key is the URL
			if place == "nodegroups" {
				inner = "" // a group may have any name
			}
			table.Set(mapSecrets("", place, key, visit), mapSecrets(inner, place+"\n"+inner, item, visit))
		}
		return table
	}
	hidden := hiddenForm(name, v)
	if text, _ := hidden.(string); strings.Contains(text, Hidden) {
		return visit(place+"\n"+text, v, hidden)
	}
	return v
}

func hide(key string, v any) any {
	return mapSecrets(key, key, v, func(_ string, _, hidden any) any { return hidden })
}

// Hide returns a copy of settings with Hidden for each secret: what is under a name such as password or token, a private
// key, and the credentials in a URL.
func Hide(settings *value.Map) *value.Map {
	shown := &value.Map{}
	for key, v := range settings.All() {
		shown.Set(key, hide(value.Str(key), v))
	}
	return shown
}

// WithoutSecrets is Hide for settings as they are stored.
func WithoutSecrets(text string) (string, error) {
	settings, err := Parse(text)
	if err != nil {
		return "", err
	}
	return Format(Hide(settings))
}

// Secrets returns the secrets in a key's value. Those that are Hidden count too.
func Secrets(key string, v any) (secrets []string) {
	mapSecrets(key, key, v, func(_ string, secret, hidden any) any {
		secrets = append(secrets, value.Str(secret))
		return hidden
	})
	return secrets
}

// LacksSecret reports whether a value has Hidden in the place of a secret.
func LacksSecret(key string, v any) bool { return slices.ContainsFunc(Secrets(key, v), isHidden) }

func isHidden(text string) bool { return strings.Contains(text, Hidden) }

// Scrub takes the secrets of settings out of a message.
func Scrub(message string, settings *value.Map) string {
	for key, v := range settings.All() {
		for _, secret := range Secrets(value.Str(key), v) {
			if len(secret) >= minScrubbed {
				escaped := strings.Trim(quote(secret), `"`)
				message = strings.NewReplacer(secret, Hidden, escaped, Hidden).Replace(message)
			}
		}
	}
	return hideInURLs(message)
}

// minScrubbed is the length below which a secret would be found in ordinary words, and be given away by that.
const minScrubbed = 6

// keepSecrets returns a key's new value with the stored secrets in the places of Hidden.
func keepSecrets(key string, next, stored any) (_ any, err error) {
	var before []part
	mapParts(key, stored, func(p part) any {
		before = append(before, p)
		return p.value
	})
	return mapParts(key, next, func(p part) any {
		// Of two parts for one address, the one that is shown the same is meant.
		i := slices.IndexFunc(before, func(old part) bool { return value.Equal(hide(key, old.value), p.value) })
		if i < 0 {
			i = slices.IndexFunc(before, func(old part) bool { return old.destination == p.destination })
		}
		kept := map[string][]any{}
		if i >= 0 {
			mapSecrets(key, key, before[i].value, func(place string, secret, hidden any) any {
				kept[place] = append(kept[place], secret)
				return hidden
			})
		}
		return mapSecrets(key, key, p.value, func(place string, secret, _ any) any {
			var stored any
			if len(kept[place]) > 0 {
				stored, kept[place] = kept[place][0], kept[place][1:]
			}
			switch {
			case !isHidden(value.Str(secret)):
				return secret
			case stored == nil:
				err = fmt.Errorf("%s: give the secret again: one that is stored is kept only for the same address, with the same checks of it", key)
			}
			return stored
		})
	}), err
}
