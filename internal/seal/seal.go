// Package seal puts a checksum inside a file whose format has none, so that a changed byte is not taken for a fact.
//
// The checksum is the CRC-32 of all of the file's other bytes, as eight hex digits. They follow a marker, which
// the writer places where other readers ignore it.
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

// Fill replaces the Blank after the first marker with the checksum.
func Fill(data []byte, marker string) { fill(sums(data, marker, bytes.Index)) }

// Check reports whether data is as Fill left it.
func Check(data []byte, marker string) error { return compare(sums(data, marker, bytes.Index)) }

// FillLast is Fill for a file that has users' bytes before the marker, and none after it.
func FillLast(data []byte, marker string) { fill(sums(data, marker, bytes.LastIndex)) }

// CheckLast reports whether data is as FillLast left it.
func CheckLast(data []byte, marker string) error { return compare(sums(data, marker, bytes.LastIndex)) }

func sums(data []byte, marker string, find func(data, marker []byte) int) (stated, computed []byte) {
	start := find(data, []byte(marker)) + len(marker)
	if start < len(marker) || start+len(Blank) > len(data) {
		return nil, nil
	}
	sum := crc32.Update(crc32.ChecksumIEEE(data[:start]), crc32.IEEETable, data[start+len(Blank):])
	return data[start : start+len(Blank)], fmt.Appendf(nil, "%08x", sum)
}

func fill(stated, computed []byte) { copy(stated, computed) }

func compare(stated, computed []byte) error {
	switch {
	case stated == nil:
		return ErrMissing
	case !bytes.Equal(stated, computed):
		return ErrBroken
	}
	return nil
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
