package api

import (
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"strait/internal/jobarg"
	"strait/internal/value"
	"strait/internal/yaml"
)

const (
	yamlType = "application/x-yaml"
	formType = "application/x-www-form-urlencoded"

	// maxOpenBody is for routes whose callers are proven only by what is in the body.
	maxOpenBody = 1 << 20
	maxChunks   = 1000
	// A value of two bytes takes some 70 of memory in JSON, and several hundred in YAML.
	maxValues     = 1_000_000
	maxYAMLValues = 100_000
	maxOpenValues = 20_000 // of either, from a caller who is not yet proven
	// maxAliases is what YAML's aliases may add to a body, beside eight times its size.
	maxAliases = 256 << 10
)

func checkValues(count, limit int) error {
	if count > limit {
		return failure(http.StatusRequestEntityTooLarge, "the body has more than %d values, going by its commas, colons and brackets", limit)
	}
	return nil
}

// parseBody reads a body in any of the types that salt-api takes. An empty one is nil.
func (r *request) parseBody(body []byte) (any, error) {
	if len(body) == 0 {
		return nil, nil
	}
	kind, _, _ := mime.ParseMediaType(r.http.Header.Get("Content-Type"))
	count, limit := yaml.Nodes(body), maxYAMLValues
	switch kind {
	case jsonType, "text/plain":
		limit = maxValues
	case formType: // whose arguments are YAML
		text, _ := url.QueryUnescape(string(body)) // parseForm reports a fault
		count = yaml.Nodes([]byte(text))
	}
	if r.who == nil && r.tenant == nil { // a hook has its tenant once it is admitted
		limit = maxOpenValues
	}
	if err := checkValues(count, limit); err != nil {
		return nil, err
	}
	switch kind {
	case jsonType:
		data, err := value.ParseJSON(body)
		if err != nil {
			return nil, invalid("Invalid JSON document: %v", err)
		}
		return data, nil
	case yamlType, "text/yaml", "application/yaml":
		data, err := yaml.LoadWithin(body, maxAliases+8*len(body))
		if err != nil {
			return nil, invalid("Invalid YAML document: %v", err)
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
	return nil, failure(http.StatusNotAcceptable, "Content type not supported")
}

// parseForm types only arg and kwarg, as Salt does. A field that is repeated becomes a list.
func parseForm(body string) (any, error) {
	form, err := url.ParseQuery(strings.ReplaceAll(body, ";", "%3B")) // curl -d leaves a command's semicolons bare
	if err != nil {
		return nil, invalid("Invalid form: %v", err)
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

// chunks returns the body as what Salt calls a lowstate: a list of commands.
func (r *request) chunks(limit int64) ([]*value.Map, error) {
	body, err := r.body(limit)
	if err != nil {
		return nil, err
	}
	data, err := r.parseBody(body)
	if err != nil {
		return nil, err
	}
	list := value.AsList(data)
	if data == nil || len(list) > maxChunks {
		return nil, invalid("Lowstates must be a list, of at most %d commands", maxChunks)
	}
	chunks := make([]*value.Map, len(list))
	for i, item := range list {
		if chunks[i], _ = item.(*value.Map); chunks[i] == nil {
			return nil, invalid("Lowstates must be a list, and each command a map")
		}
	}
	return chunks, nil
}

// accepted returns the first type in the Accept header that salt-api can write, or "".
func (r *request) accepted() string {
	header := r.http.Header.Get("Accept")
	for item := range strings.SplitSeq(header, ",") {
		switch kind, _, _ := mime.ParseMediaType(item); {
		case kind == yamlType:
			return yamlType
		case header == "", kind == jsonType, kind == "*/*", kind == "application/*":
			return jsonType
		}
	}
	return ""
}

// negotiated returns a route's function that answers with a status, and with the data from serve as JSON or as YAML.
func negotiated(status int, serve func(*request) (any, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		kind := r.accepted()
		if kind == "" {
			return nil, failure(http.StatusNotAcceptable, "the answer is %s or %s", jsonType, yamlType)
		}
		data, err := serve(r)
		return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			r.sendAs(status, kind, data)
		}), err
	}
}

func (r *request) sendAs(status int, kind string, data any) {
	options := yaml.DumpOptions{SortKeys: true}
	switch large := value.HoldsDeferred(data); {
	case kind == yamlType && large:
		r.sendLarge(status, kind, func(w io.Writer) error {
			return yaml.DumpInParts(data, options, func(text string) error {
				_, err := io.WriteString(w, text)
				return err
			})
		})
	case kind == yamlType:
		r.send(status, kind, []byte(yaml.Dump(data, options)))
	case large:
		r.sendLarge(status, kind, func(w io.Writer) error { return value.WriteJSON(w, data) })
	default:
		r.send(status, kind, value.JSON(data))
	}
}
