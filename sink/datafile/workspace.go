package datafile

import (
	"bufio"
	"bytes"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"tarn/sink/datafile/stride"
)

// workspace is what an Encoder needs only during a call. What a method returns of it is good until the next.
type workspace struct {
	zstd       *zstd.Encoder
	stride     stride.Encoder
	thrift     *thrift.Encoder
	serialized bytes.Buffer
	file       *bufio.Writer

	levels, compressed, strided []byte
	keys                        []uint64
	indexes                     []int32
}

func newWorkspace() *workspace {
	w := &workspace{file: bufio.NewWriterSize(nil, 256<<10)}
	w.thrift = thrift.NewEncoder(new(thrift.CompactProtocol).NewWriter(&w.serialized))
	w.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(1<<20), zstd.WithAllLitEntropyCompression(true)) // the options are valid
	return w
}

// serialize takes a pointer to one of package format's structs.
func (w *workspace) serialize(value any) []byte {
	w.serialized.Reset()
	_ = w.thrift.Encode(value) // a bytes.Buffer does not fail
	return w.serialized.Bytes()
}

// frame puts a header before a page's compressed body, in memory of its own.
func (w *workspace) frame(body, compressed []byte, header format.PageHeader) storedPage {
	header.UncompressedPageSize, header.CompressedPageSize = int32(len(body)), int32(len(compressed))
	serialized := w.serialize(&header)
	return storedPage{slices.Concat(serialized, compressed), len(serialized) + len(body)}
}

// compressionChoice remembers whether a column's numbers suit package stride.
type compressionChoice struct {
	pages   int
	strided bool
}

// compress takes a page whose values begin at start, and have a width if they are numbers. Now and then it tries both
// ways on those, and keeps to the quick one unless that is over a sixteenth larger.
func (w *workspace) compress(body []byte, start, width int, choice *compressionChoice) []byte {
	const trialEvery = 64
	if width == 0 || !stride.Takes(len(body)) {
		return w.compressAny(body)
	}
	trial := choice.pages%trialEvery == 0
	if choice.pages++; !trial && !choice.strided {
		return w.compressAny(body)
	}
	if w.strided = w.stride.Append(w.strided[:0], body, start, width); trial {
		general := w.compressAny(body)
		if choice.strided = len(w.strided) <= len(general)+len(general)/16; len(general) < len(w.strided) {
			return general
		}
	}
	return w.strided
}

func (w *workspace) compressAny(body []byte) []byte {
	if len(body) > hugePageBytes {
		return w.zstd.EncodeAll(body, nil)
	}
	w.compressed = w.zstd.EncodeAll(body, w.compressed[:0])
	return w.compressed
}
