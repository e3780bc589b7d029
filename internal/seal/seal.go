// Package seal puts a checksum inside a file whose format has none, so that a changed byte is not taken for a fact.
//
// The checksum is the CRC-32 of all of the file's other bytes, as eight hex digits. They follow the first occurrence of
// a marker, which the writer places where other readers ignore it.
package seal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// Blank is what a writer puts after the marker.
const Blank = "00000000"

// The outcomes of Check.
var (
	ErrBroken  = errors.New("it fails its checksum")
	ErrMissing = errors.New("it has no checksum")
)

// Fill replaces the Blank after marker with the checksum.
func Fill(data []byte, marker string) {
	stated, computed := sums(data, marker)
	copy(stated, computed)
}

// Check reports whether data is as Fill left it.
func Check(data []byte, marker string) error {
	switch stated, computed := sums(data, marker); {
	case stated == nil:
		return ErrMissing
	case string(stated) != computed:
		return ErrBroken
	}
	return nil
}

func sums(data []byte, marker string) (stated []byte, computed string) {
	_, rest, found := bytes.Cut(data, []byte(marker))
	if !found || len(rest) < len(Blank) {
		return nil, ""
	}
	before := crc32.ChecksumIEEE(data[:len(data)-len(rest)])
	return rest[:len(Blank)], fmt.Sprintf("%08x", crc32.Update(before, crc32.IEEETable, rest[len(Blank):]))
}

const jsonMarker = `{"checksum":"`

// JSON encodes a value that makes an object, with the checksum as its first field.
func JSON(value any) ([]byte, error) {
	object, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	separator := `",`
	if string(object) == "{}" {
		separator = `"`
	}
	data := slices.Concat([]byte(jsonMarker+Blank+separator), object[1:])
	Fill(data, jsonMarker)
	return data, nil
}

// CheckJSON is Check for what JSON gave.
func CheckJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte(jsonMarker)) {
		return ErrMissing
	}
	return Check(data, jsonMarker)
}

// ReadJSON decodes what JSON gave, unless it has changed.
func ReadJSON(data []byte, into any) error {
	if err := CheckJSON(data); err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}
