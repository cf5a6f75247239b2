package store

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"strait/internal/wire"
)

// A backup is a line that gives its format, and then gzip, whose checksum shows damage and truncation. In that are
// records, each a length as a uvarint and that much msgpack:
//
//	{schema, taken, tenant}   once; tenant is empty in a whole backup
//	{table, columns}          before each table's rows
//	[value, ...]              a row: integers, text, bytes and nil
//	{rows}                    once, at the end
//
// Nothing in it is sealed, so that it can be restored under another key. The whole file is encrypted instead; see encrypt.go.
const (
	archiveLine   = "strait backup %d\n"
	archiveFormat = 1
	// maxRecord is the most that either database takes as one value.
	maxRecord = 1 << 30
)

type archiveWriter struct{ zip *gzip.Writer }

func newArchiveWriter(w io.Writer) (archiveWriter, error) {
	if _, err := fmt.Fprintf(w, archiveLine, archiveFormat); err != nil {
		return archiveWriter{}, err
	}
	zip, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	return archiveWriter{zip}, err
}

func (a archiveWriter) write(record any) error {
	packed := wire.Marshal(record)
	_, err := a.zip.Write(binary.AppendUvarint(nil, uint64(len(packed))))
	if err == nil {
		_, err = a.zip.Write(packed)
	}
	return err
}

type archiveReader struct{ records *bufio.Reader }

func newArchiveReader(r io.Reader) (archiveReader, error) {
	buffered, format := bufio.NewReader(r), 0
	line, err := buffered.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return archiveReader{}, damaged(err)
	}
	if _, err := fmt.Sscanf(string(line), archiveLine, &format); err != nil {
		return archiveReader{}, errors.New("this is not a file from master backup")
	}
	if format != archiveFormat {
		return archiveReader{}, fmt.Errorf("the backup has format %d, from a later release; this one reads %d", format, archiveFormat)
	}
	zip, err := gzip.NewReader(buffered)
	if err != nil {
		return archiveReader{}, damaged(err)
	}
	return archiveReader{bufio.NewReader(zip)}, nil
}

// read returns the next record, and its size.
func (a archiveReader) read() (any, int, error) {
	size, err := binary.ReadUvarint(a.records)
	if err != nil {
		return nil, 0, damaged(err)
	}
	if size > maxRecord {
		return nil, 0, damaged(fmt.Errorf("a record claims %d bytes", size))
	}
	var packed bytes.Buffer // grows with what is there, not with what is claimed
	if _, err := io.CopyN(&packed, a.records, int64(size)); err != nil {
		return nil, 0, damaged(err)
	}
	record, err := wire.Unmarshal(packed.Bytes())
	if err != nil {
		return nil, 0, damaged(err)
	}
	return record, packed.Len(), nil
}

// end checks that the last record has been read. Only now is gzip's checksum known.
func (a archiveReader) end() error {
	switch _, err := a.records.ReadByte(); {
	case err == nil:
		return damaged(errors.New("there is more after its end"))
	case !errors.Is(err, io.EOF):
		return damaged(err)
	}
	return nil
}

func damaged(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the backup is cut short")
	}
	return fmt.Errorf("the backup is damaged: %w", err)
}
