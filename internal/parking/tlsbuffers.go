package parking

import (
	"bytes"
	"crypto/tls"
	"reflect"
)

// ReleaseBuffers frees the read buffers of a TLS connection, unless they hold something. No Read may be under way.
//
// crypto/tls keeps them at their largest for as long as the connection lasts, which is 4 KiB after a post-quantum hello
// and 20 KiB after a full record. It has no call for this, so the fields are found by name. If a release of Go renames
// them, nothing is freed, and a test fails.
func ReleaseBuffers(conn *tls.Conn) {
	fields := reflect.ValueOf(conn).Elem()
	records, handshake := bufferOf[bytes.Buffer](fields, recordsField), bufferOf[bytes.Buffer](fields, handshakeField)
	decrypted := bufferOf[bytes.Reader](fields, decryptedField) // points into records
	if records != nil && handshake != nil && decrypted != nil && records.Len()+handshake.Len()+decrypted.Len() == 0 {
		*records, *handshake, *decrypted = bytes.Buffer{}, bytes.Buffer{}, bytes.Reader{}
	}
}

var recordsField, handshakeField, decryptedField = tlsField("rawInput"), tlsField("hand"), tlsField("input")

func tlsField(name string) reflect.StructField {
	field, _ := reflect.TypeFor[tls.Conn]().FieldByName(name)
	return field
}

// bufferOf returns nil unless the field is a T.
func bufferOf[T any](fields reflect.Value, field reflect.StructField) *T {
	if field.Type != reflect.TypeFor[T]() {
		return nil
	}
	return (*T)(fields.FieldByIndex(field.Index).Addr().UnsafePointer())
}
