package tls

import (
	"crypto/x509"
	"encoding/asn1"
	"strings"
	"unicode"
	"unicode/utf8"
)

// extensions returns the values of a certificate's private extensions, leaving out any that it cannot read.
func extensions(cert *x509.Certificate) map[string]any {
	values := map[string]any{}
	for _, ext := range cert.Extensions {
		oid := ext.Id.String()
		if strings.HasPrefix(oid, "2.5.29.") { // X.509's own
			continue
		}
		if v, ok := extensionValue(ext.Value); ok {
			values[oid] = v
		}
	}
	return values
}

// extensionValue reads a DER scalar, as Puppet and OpenSSL's ASN1:UTF8String write, a sequence or set of them, or the
// bare text that Puppet wrote before version 4.
func extensionValue(der []byte) (any, bool) {
	if v, ok := scalar(der); ok {
		return v, true
	}
	for _, kind := range []string{"", "set"} {
		var items []asn1.RawValue
		if rest, err := asn1.UnmarshalWithParams(der, &items, kind); err != nil || len(rest) > 0 {
			continue
		}
		list := make([]any, len(items))
		for i, item := range items {
			var ok bool
			if list[i], ok = scalar(item.FullBytes); !ok {
				return nil, false
			}
		}
		return list, true
	}
	return bareText(der)
}

func scalar(der []byte) (any, bool) {
	var v any
	if rest, err := asn1.Unmarshal(der, &v); err != nil || len(rest) > 0 {
		return nil, false
	}
	switch v := v.(type) {
	case string, int64, bool:
		return v, true
	case []byte:
		return bareText(v)
	}
	return nil, false
}

func bareText(b []byte) (any, bool) {
	return string(b), len(b) > 0 && utf8.Valid(b) && !strings.ContainsFunc(string(b), unicode.IsControl)
}
