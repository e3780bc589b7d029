// Package stride compresses an array of little-endian numbers to a Zstandard frame (RFC 8878) without searching it.
//
// Neighbours in a column mostly differ only in their low bytes. So each number becomes one of Zstandard's sequences:
// its low bytes as literals, then a match that repeats the high bytes of the number before. While all the sequences of
// a block are the same, they take no bits at all. A number that does not fit the pattern ends the block, as the
// literals that may follow its last sequence. That is several times quicker than a general compressor, and often
// smaller.
package stride

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/huff0"
)

const (
	// A block holds at most maxSize bytes. Below minSize, one might come out larger than its frame allows.
	minSize, maxSize = 1 << 10, 128 << 10
	minMatch         = 3
	blockOverhead    = 14
	// minCoded is the fewest literals that are worth a Huffman table.
	minCoded = 512
)

// Takes reports whether an Encoder can compress so many bytes.
func Takes(size int) bool { return size >= minSize && size < maxSize-blockOverhead }

// Encoder keeps its buffers from one frame to the next. The zero value is ready.
type Encoder struct {
	huffman  huff0.Scratch
	literals []byte
	differ   []uint8 // for each number but the first, the low bytes that hold all its differences from the one before
}

// Append adds a frame of data, which from start on is numbers of 4 or 8 bytes.
func (e *Encoder) Append(dst, data []byte, start, width int) []byte {
	const magic, oneSegmentWithSizeAndChecksum = 0xFD2FB528, 0b10_1_0_0_1_00
	le := binary.LittleEndian
	dst = le.AppendUint32(append(le.AppendUint32(dst, magic), oneSegmentWithSizeAndChecksum), uint32(len(data)))
	if low := e.chooseLow(data[start:], width); low < width {
		dst = e.appendBlock(dst, data[:start+width], sequences{}, false)
		dst = e.appendRuns(dst, data[start+width:], low, width)
	} else {
		dst = e.appendBlock(dst, data, sequences{}, true)
	}
	return le.AppendUint32(dst, uint32(xxhash.Sum64(data)))
}

// chooseLow returns how many bytes of each number to write out: all of them, if no pattern is cheaper.
func (e *Encoder) chooseLow(numbers []byte, width int) int {
	counts := e.compare(numbers, width)
	best, least, breaks := width, len(e.differ)*width, 0
	for low := width - 1; low > 0; low-- {
		breaks += counts[low+1]
		if size := len(e.differ)*low + breaks*(width+blockOverhead); width-low >= minMatch && size < least {
			best, least = low, size
		}
	}
	return best
}

// compare fills differ, and counts each of its values.
func (e *Encoder) compare(numbers []byte, width int) (counts [9]int) {
	le, differ := binary.LittleEndian, e.differ[:0]
	if width == 4 {
		for ; len(numbers) >= 8; numbers = numbers[4:] {
			differ = append(differ, uint8(bits.Len32(le.Uint32(numbers)^le.Uint32(numbers[4:]))+7)/8)
		}
	} else {
		for ; len(numbers) >= 16; numbers = numbers[8:] {
			differ = append(differ, uint8(bits.Len64(le.Uint64(numbers)^le.Uint64(numbers[8:]))+7)/8)
		}
	}
	e.differ = differ
	for n := range width + 1 {
		counts[n] = bytes.Count(differ, []byte{byte(n)})
	}
	return counts
}

// appendRuns adds the numbers that follow the first.
func (e *Encoder) appendRuns(dst, numbers []byte, low, width int) []byte {
	// The first match gives its distance, in a block of its own, and all the others ask for the same again.
	run, differ := sequences{literals: low, match: width - low, offset: width + repeatOffsets}, e.differ
	for len(differ) > 0 {
		most := len(differ)
		if run.offset != sameOffset {
			most = 1
		}
		for run.count = 0; run.count < most && int(differ[run.count]) <= low; {
			run.count++
		}
		taken := min(run.count+1, len(differ))
		e.gather(numbers[:taken*width], run, width)
		numbers, differ = numbers[taken*width:], differ[taken:]
		if dst = e.appendBlock(dst, e.literals, run, len(differ) == 0); run.count > 0 {
			run.offset = sameOffset
		}
	}
	return dst
}

// gather collects the literals of a block: the low bytes of the run's numbers, and whatever follows them.
func (e *Encoder) gather(numbers []byte, run sequences, width int) {
	out := slices.Grow(e.literals[:0], len(numbers))[:len(numbers)]
	if width == 4 {
		for i := range run.count {
			out[i] = numbers[4*i] // a match needs the other three
		}
	} else {
		for i := range run.count {
			binary.LittleEndian.PutUint64(out[run.literals*i:], binary.LittleEndian.Uint64(numbers[8*i:]))
		}
	}
	n := run.count * run.literals
	e.literals = out[:n+copy(out[n:], numbers[run.count*width:])]
}
