package saltapi

import (
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/yaml"
)

const (
	yamlType = "application/x-yaml"
	formType = "application/x-www-form-urlencoded"

	// maxOpenBody is for routes whose callers are proven only by what is in the body.
	maxOpenBody   = 1 << 20
	maxCommands   = 1000
	maxOpenValues = 20_000 // from a caller who is not yet proven
	// maxAliases is what YAML's aliases may add to a body, beside eight times its size.
	maxAliases = 256 << 10
)

// parseBody reads a body in any of the types that salt-api takes. An empty one is nil.
func parseBody(r *route.Request, body []byte, proven bool) (any, error) {
	if len(body) == 0 {
		return nil, nil
	}
	kind, _, _ := mime.ParseMediaType(r.HTTP.Header.Get("Content-Type"))
	count, limit := yaml.Nodes(body), field.MaxYAMLValues
	switch kind {
	case client.JSONType, "text/plain":
		limit = field.MaxValues
	case formType: // whose arguments are YAML
		text, _ := url.QueryUnescape(string(body)) // parseForm reports a fault
		count = yaml.Nodes([]byte(text))
	}
	if !proven {
		limit = maxOpenValues
	}
	if err := field.CheckCount(count, limit); err != nil {
		return nil, err
	}
	switch kind {
	case client.JSONType:
		data, err := value.ParseJSON(body)
		if err != nil {
			return nil, refusal.Invalidf("Invalid JSON document: %v", err)
		}
		return data, nil
	case yamlType, "text/yaml", "application/yaml":
		data, err := yaml.LoadWithin(body, maxAliases+8*len(body))
		if err != nil {
			return nil, refusal.Invalidf("Invalid YAML document: %v", err)
		}
		return data, nil
	case "text/plain":
		if data, err := value.ParseJSON(body); err == nil {
			return data, nil
		}
		return string(body), nil
	case formType:
		return parseForm(string(body))
	}
	return nil, refusal.New(route.NotAcceptable, "Content type not supported")
}

// parseForm types only arg and kwarg, as Salt does. A field that is repeated becomes a list.
func parseForm(body string) (any, error) {
	form, err := url.ParseQuery(strings.ReplaceAll(body, ";", "%3B")) // curl -d leaves a command's semicolons bare
	if err != nil {
		return nil, refusal.Invalidf("Invalid form: %v", err)
	}
	fields := &value.Map{}
	for _, name := range slices.Sorted(maps.Keys(form)) {
		var items []any
		for _, text := range form[name] {
			if name == "arg" && text != "" || name == "kwarg" {
				items = append(items, jobarg.Type(text))
			} else if text != "" {
				items = append(items, text)
			}
		}
		if len(items) == 1 && name != "arg" {
			fields.Set(name, items[0])
		} else if len(items) > 0 {
			fields.Set(name, items)
		}
	}
	return fields, nil
}

// readCommands returns the body as what Salt calls a lowstate: a list of commands.
func readCommands(r *route.Request, limit int64) ([]*value.Map, error) {
	body, err := r.Body(limit)
	if err != nil {
		return nil, err
	}
	data, err := parseBody(r, body, r.Caller != nil)
	if err != nil {
		return nil, err
	}
	list := value.AsList(data)
	if data == nil || len(list) > maxCommands {
		return nil, refusal.Invalidf("Lowstates must be a list, of at most %d commands", maxCommands)
	}
	commands := make([]*value.Map, len(list))
	for i, item := range list {
		if commands[i], _ = item.(*value.Map); commands[i] == nil {
			return nil, refusal.Invalidf("Lowstates must be a list, and each command a map")
		}
	}
	return commands, nil
}

// accepted returns the first type in the Accept header that salt-api can write, or "".
func accepted(r *route.Request) string {
	header := r.HTTP.Header.Get("Accept")
	for item := range strings.SplitSeq(header, ",") {
		switch kind, _, _ := mime.ParseMediaType(item); {
		case kind == yamlType:
			return yamlType
		case header == "", kind == client.JSONType, kind == "*/*", kind == "application/*":
			return client.JSONType
		}
	}
	return ""
}

// negotiated returns a route's function that answers with a status, and with the data from serve as JSON or as YAML.
func negotiated(status int, serve func(*route.Request) (any, error)) func(*route.Request) (any, error) {
	return func(r *route.Request) (any, error) {
		kind := accepted(r)
		if kind == "" {
			return nil, refusal.New(route.NotAcceptable, "the answer is %s or %s", client.JSONType, yamlType)
		}
		data, err := serve(r)
		return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			sendAs(r, status, kind, data)
		}), err
	}
}

func sendAs(r *route.Request, status int, kind string, data any) {
	options := yaml.DumpOptions{SortKeys: true}
	switch large := value.HoldsDeferred(data); {
	case kind == yamlType && large:
		r.SendLarge(status, kind, func(w io.Writer) error {
			return yaml.DumpInParts(data, options, func(text string) error {
				_, err := io.WriteString(w, text)
				return err
			})
		})
	case kind == yamlType:
		r.Send(status, kind, []byte(yaml.Dump(data, options)))
	case large:
		r.SendLarge(status, kind, func(w io.Writer) error { return value.WriteJSON(w, data) })
	default:
		r.Send(status, kind, value.JSON(data))
	}
}
