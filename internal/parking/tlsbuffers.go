package parking

import (
	"bytes"
	"crypto/tls"
	"reflect"

	"strait/internal/spare"
)

// crypto/tls has no calls for what this file does, so its fields are found by name. If a release of Go renames them, nothing
// is freed, and a test fails.

// lentBuffer holds a post-quantum hello, or a usual request. crypto/tls would read the first 512 bytes by themselves.
const lentBuffer = 4 << 10

// LendBuffer gives a TLS connection a read buffer, if it has none. No Read may be under way.
func LendBuffer(conn *tls.Conn) {
	if records := bufferOf[bytes.Buffer](reflect.ValueOf(conn).Elem(), recordsField); records != nil && records.Cap() == 0 {
		*records = *bytes.NewBuffer(spare.Take(lentBuffer))
	}
}

// ReleaseBuffers frees the read buffers of a TLS connection, unless they hold something. No Read may be under way.
//
// crypto/tls keeps them at their largest for as long as the connection lasts, which is 4 KiB after a post-quantum hello
// and 20 KiB after a full record.
func ReleaseBuffers(conn *tls.Conn) {
	fields := reflect.ValueOf(conn).Elem()
	records, handshake := bufferOf[bytes.Buffer](fields, recordsField), bufferOf[bytes.Buffer](fields, handshakeField)
	decrypted := bufferOf[bytes.Reader](fields, decryptedField) // points into records
	if records != nil && handshake != nil && decrypted != nil && records.Len()+handshake.Len()+decrypted.Len() == 0 {
		records.Reset()
		spare.Return(records.Bytes())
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
