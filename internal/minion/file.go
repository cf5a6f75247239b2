package minion

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/config"
	"strait/internal/textfile"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A file is a parsed YAML file whose settings are read by type. A setting is
// named by its keys joined with dots, as in "ssl.ca_certs". One that is absent
// or null reads as the default; one of the wrong type also adds to faults.
type file struct {
	path   string
	source []string
	root   *value.Map
	lines  *yaml.Lines
	asked  []string // every name that was looked for
	faults []error
}

var bareIPv6 = regexp.MustCompile(`^[^#"']*\s\[[[:xdigit:]:.]+\]:\d`)

func parseFile(path string, text []byte) (*file, error) {
	doc, lines, err := yaml.LoadLines(text)
	source := strings.Split(string(text), "\n")
	if bad, ok := errors.AsType[*yaml.Error](err); ok {
		if slices.ContainsFunc(source, bareIPv6.MatchString) {
			bad.Message += `; put an IPv6 address and its port in quotes, as in "[2001:db8::1]:443"`
		}
		return nil, fmt.Errorf("%s:%d: %s", path, bad.Line, bad.Message)
	}
	root, ok := doc.(*value.Map)
	if !ok && doc != nil {
		return nil, fmt.Errorf("%s:%d: expected YAML settings, such as \"master: salt.example.com\"", path, max(lines.At(), 1))
	}
	return &file{path: path, source: source, root: root, lines: lines}, nil
}

func (f *file) get(name string) any {
	f.asked = append(f.asked, name)
	if outer, inner, nested := strings.Cut(name, "."); nested {
		return f.root.Map(outer).Get(inner)
	}
	return f.root.Get(name)
}

// line returns the line of a setting, or of one item in its list.
func (f *file) line(name string, item ...any) int {
	return max(f.lines.At(append(value.List(strings.Split(name, ".")), item...)...), 1)
}

func (f *file) failAt(line int, name, format string, a ...any) {
	f.faults = append(f.faults, fmt.Errorf("%s:%d: %s: %w", f.path, line, name, fmt.Errorf(format, a...)))
}

func (f *file) fail(name, format string, a ...any) { f.failAt(f.line(name), name, format, a...) }

// text never quotes the value, which may be a password.
func (f *file) text(name, fallback string) string {
	switch v := f.get(name).(type) {
	case nil:
		return fallback
	case string:
		return v
	case []any, *value.Map:
		f.fail(name, "expected one line of text")
	default:
		// YAML makes other numbers of 007 and 1:30, and true of "on".
		asTyped := regexp.MustCompile(`:\s+` + regexp.QuoteMeta(value.Str(v)) + `(\s|[,}]|$)`)
		if n := f.line(name); n <= len(f.source) && asTyped.MatchString(f.source[n-1]) {
			return value.Str(v)
		}
		f.fail(name, "YAML does not read this value as text; put it in quotes")
	}
	return fallback
}

// list takes a list, or one text with commas.
func (f *file) list(name string) []string {
	items, ok := f.get(name).([]any)
	if !ok {
		return strings.Fields(strings.ReplaceAll(f.text(name, ""), ",", " "))
	}
	var texts []string
	for i, item := range items {
		if text, ok := item.(string); ok {
			texts = append(texts, text)
		} else if item != nil {
			f.failAt(f.line(name, i), name, "expected text, not %s", value.Repr(item))
		}
	}
	return texts
}

func (f *file) flag(name string, fallback bool) bool {
	v := f.get(name)
	if v == nil {
		return fallback
	}
	on, err := strconv.ParseBool(value.Str(v))
	if err != nil {
		f.fail(name, "expected true or false, not %s", value.Repr(v))
	}
	return on
}

// port returns zero for none, which is also how Salt writes it.
func (f *file) port(name string) int {
	v := f.get(name)
	if v == nil || value.Str(v) == "0" {
		return 0
	}
	port, err := parsePort(value.Str(v))
	if err != nil {
		f.fail(name, "%w", err)
	}
	return port
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

// duration reads a number of units, and returns zero for none.
func (f *file) duration(name string, unit time.Duration) time.Duration {
	v := f.get(name)
	if v == nil || v == false {
		return 0
	}
	n, err := strconv.ParseFloat(value.Str(v), 64)
	if inRange := n >= 0 && n <= 1e9; err != nil || !inRange {
		f.fail(name, "expected a number of %s, not %s", map[time.Duration]string{time.Second: "seconds", time.Millisecond: "milliseconds"}[unit], value.Repr(v))
		return 0
	}
	return time.Duration(n * float64(unit))
}

// filename returns a path, taken relative to the file.
func (f *file) filename(name string) string {
	path := f.text(name, "")
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return f.beside(path)
}

func (f *file) beside(name string) string { return filepath.Join(filepath.Dir(f.path), name) }

func (f *file) certificates(name string) []*x509.Certificate {
	path := f.filename(name)
	if path == "" {
		return nil
	}
	certs, err := readCertificates(path)
	if err != nil {
		f.fail(name, "%w", err)
	}
	return certs
}

// readCertificates returns at least one certificate from a PEM file, or an error.
func readCertificates(path string) ([]*x509.Certificate, error) {
	rest, err := textfile.ReadPEM(path)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		// A system's bundle may hold a few that Go refuses, and keys may sit among them.
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	if certs == nil {
		return nil, fmt.Errorf("%s holds no PEM certificate; convert DER with: openssl x509 -inform der", path)
	}
	return certs, nil
}

// unused describes the settings in the file that are not among known.
func (f *file) unused(known []string) []string {
	var notes []string
	note := func(name string) {
		if slices.Contains(known, name) {
			return
		}
		hint := ""
		if near := config.Nearest(name, known); near != "" {
			hint = "; did you mean " + near + "?"
		}
		notes = append(notes, fmt.Sprintf("%s (line %d%s)", strings.Trim(strconv.Quote(name), `"`), f.line(name), hint))
	}
	for key := range f.root.All() {
		note(value.Str(key))
	}
	for key := range f.root.Map("ssl").All() {
		note("ssl." + value.Str(key))
	}
	return notes
}

func certificatesText(certs []*x509.Certificate) (text []byte) {
	for _, cert := range certs {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
	}
	return text
}
