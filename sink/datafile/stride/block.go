package stride

import (
	"encoding/binary"
	"math/bits"

	"github.com/klauspost/compress/huff0"
)

// An offset up to repeatOffsets names a recent distance, and a greater one is a distance plus that.
const (
	sameOffset    = 1
	repeatOffsets = 3
)

// sequences is count times the same: so many literals, then a match of that length. Only sameOffset may be repeated,
// as any other takes bits.
type sequences struct{ count, literals, match, offset int }

func (e *Encoder) appendBlock(dst, literals []byte, s sequences, last bool) []byte {
	const headerSize, raw, compressed = 3, 0, 2
	start, kind := len(dst), compressed
	dst = s.appendTo(e.appendLiterals(append(dst, make([]byte, headerSize)...), literals))
	if s.count == 0 && len(dst)-start-headerSize >= len(literals) {
		dst, kind = append(dst[:start+headerSize], literals...), raw
	}
	header := (len(dst)-start-headerSize)<<3 | kind<<1
	if last {
		header |= 1
	}
	appendField(dst[:start], header, headerSize)
	return dst
}

func (e *Encoder) appendLiterals(dst, literals []byte) []byte {
	// Each is the type and the widest form of the sizes, which for coded literals also means four streams.
	const raw, coded, codedSizeBits = 0b11_00, 0b11_10, 18
	if len(literals) >= minCoded {
		e.huffman.Reuse, e.huffman.WantLogLess = huff0.ReusePolicyNone, 5
		if out, _, err := huff0.Compress4X(literals, &e.huffman); err == nil {
			return append(appendField(dst, (len(out)<<codedSizeBits|len(literals))<<4|coded, 5), out...)
		}
	}
	return append(appendField(dst, len(literals)<<4|raw, 3), literals...)
}

func (s sequences) appendTo(dst []byte) []byte {
	const oneSymbolEach, twoBytes, threeBytes = 0b01_01_01_00, 0x80, 0x7F00
	switch {
	case s.count == 0:
		return append(dst, 0)
	case s.count < twoBytes:
		dst = append(dst, byte(s.count))
	case s.count < threeBytes:
		dst = append(dst, byte(twoBytes+s.count>>8), byte(s.count))
	default:
		dst = appendField(append(dst, 0xFF), s.count-threeBytes, 2)
	}
	// Lengths this short are their own codes. An offset's code is the place of its highest bit, and the bit stream is
	// its lower bits below the one that marks the end: the offset itself.
	offsetCode := bits.Len(uint(s.offset)) - 1
	return append(dst, oneSymbolEach, byte(s.literals), byte(offsetCode), byte(s.match-minMatch), byte(s.offset))
}

// appendField adds the low size bytes of a number, the lowest first.
func appendField(dst []byte, value, size int) []byte {
	var field [8]byte
	binary.LittleEndian.PutUint64(field[:], uint64(value))
	return append(dst, field[:size]...)
}
