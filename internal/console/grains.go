package console

import (
	"maps"
	"slices"
	"strings"

	"strait/auth"
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/enrol"
	"strait/internal/installer"
	"strait/internal/refusal"
	"strait/internal/textfile"
	"strait/internal/value"
	"strait/internal/yaml"
)

// maxFormText bounds the bytes of the grains or the rights in one form. It is twice what either may take when stored.
const maxFormText = 512 << 10

// parseGrains types the values of a form's grains as the command line does. It leaves out those that are empty.
func parseGrains(texts map[string]string) (*value.Map, error) {
	grains, size := &value.Map{}, 0
	for _, key := range slices.Sorted(maps.Keys(texts)) {
		text := strings.TrimSpace(texts[key])
		if text == "" {
			continue
		}
		size += len(key) + len(text)
		if size > maxFormText {
			return nil, refusal.Invalidf("the grains take more than %d KiB", maxFormText>>10)
		}
		if isAmbiguous(text) {
			return nil, refusal.Invalidf("%.100s has a comma or an = sign: write a list as [a, b], and put one text in quotes", key)
		}
		v, err := client.ParseGrain(key, text)
		if err != nil {
			return nil, refusal.Invalidf("%.500v", err)
		}
		grains.Set(key, v)
	}
	return grains, nil
}

// isAmbiguous reports whether the text of one grain may be meant as a list, or as several grains.
func isAmbiguous(text string) bool {
	return !client.IsDelimited(text) && strings.ContainsAny(text, ",=")
}

// grainText returns one line that parseGrains turns into the same value.
func grainText(v any) string {
	if text, ok := v.(string); ok {
		read, err := parseGrains(map[string]string{"grain": text})
		if err == nil && value.Equal(read.Get("grain"), v) && !strings.ContainsAny(text, "\r\n") {
			return text
		}
	}
	text := flowText(v, yaml.DumpOptions{})
	if _, isText := v.(string); isText || strings.ContainsAny(text, "\n\u0085\u2028\u2029"+textfile.CurlyQuotes) {
		return flowText(v, yaml.DumpOptions{Quote: '"', ASCII: strings.ContainsAny(text, textfile.CurlyQuotes)})
	}
	return text
}

// flowText writes a value as it would stand within brackets, where YAML adds no end of document.
func flowText(v any, options yaml.DumpOptions) string {
	options.Style, options.Width = yaml.Flow, -1
	list := strings.TrimSpace(yaml.Dump([]any{v}, options))
	return list[1 : len(list)-1]
}

// showTrustedGrains has a row for each grain that can be given. One without a source has no value.
func showTrustedGrains(r *route.Request) (any, error) {
	sheet, err := r.Caller.Trust().Sheet(r.Ctx, r.Path("minion"))
	if err != nil {
		return nil, err
	}
	rows := make([]textEntry, len(sheet.Grantable))
	for i, key := range sheet.Grantable {
		rows[i].Key = key
		if v, ok := sheet.Grains.Lookup(key); ok {
			rows[i].Text, rows[i].Source = grainText(v), sheet.Sources[key].String()
		}
	}
	return struct {
		Grains  []textEntry `json:"grains"`
		MayEdit bool        `json:"may_edit"`
	}{rows, sheet.MayEdit}, nil
}

// setTrustedGrains takes the text of each grain.
func setTrustedGrains(r *route.Request) (any, error) {
	var texts map[string]string
	if err := r.Decode(&texts); err != nil {
		return nil, err
	}
	grains, err := parseGrains(texts)
	if err != nil {
		return nil, err
	}
	return nil, r.Caller.Trust().Set(r.Ctx, r.Path("minion"), grains)
}

// A tokenRow is a join token with its grains as they are typed.
type tokenRow struct {
	enrol.Token
	Grains []textEntry `json:"grains"`
}

// listTokens gives the join tokens, and the grains that the caller may give with a new one.
func listTokens(r *route.Request) (any, error) {
	tokens, err := r.Caller.Tokens().List(r.Ctx)
	if err != nil {
		return nil, err
	}
	grantable, err := r.Caller.Tokens().Grantable(r.Ctx)
	rows := make([]tokenRow, len(tokens))
	for i, token := range tokens {
		rows[i] = tokenRow{token, []textEntry{}}
		for key, v := range token.Grains.All() {
			rows[i].Grains = append(rows[i].Grains, textEntry{Key: value.Str(key), Text: grainText(v)})
		}
	}
	return struct {
		Tokens    []tokenRow `json:"tokens"`
		Grantable []string   `json:"grantable,omitempty"`
	}{rows, grantable}, err
}

// createToken takes the text of each grain, and returns the token with the id that it is listed under.
func createToken(r *route.Request) (any, error) {
	var asked struct {
		client.TokenRequest
		Grains map[string]string `json:"grains"`
	}
	if err := r.Decode(&asked); err != nil {
		return nil, err
	}
	grains, err := parseGrains(asked.Grains)
	if err != nil {
		return nil, err
	}
	asked.CredentialRequest.Grains = grains
	made, err := r.Caller.Tokens().CreateWithCommand(r.Ctx, asked.TokenRequest, installer.DialledURL(r.HTTP))
	if err != nil {
		return nil, err
	}
	token, err := auth.ParseJoinToken(made.Text)
	return value.MapOf("text", made.Text, "id", enrol.TokenID(token), "command", made.Command, "installs", made.Installs), err
}
