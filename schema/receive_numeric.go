package schema

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// The values of a numeric's sign.
const (
	numericPositive      = 0x0000
	numericNegative      = 0x4000
	numericNaN           = 0xC000
	numericInfinity      = 0xD000
	numericMinusInfinity = 0xF000
)

// groupDigits is how many decimal digits PostgreSQL keeps in each group of a numeric.
const groupDigits = 4

// maxReceivedPrecision keeps the arithmetic within 64 bits.
const maxReceivedPrecision = 18

// numeric is the binary form of one: a header of four 16-bit numbers, then groups without zeros at either end.
type numeric []byte

func (n numeric) field(i int) uint16 { return binary.BigEndian.Uint16(n[2*i:]) }
func (n numeric) groups() int        { return int(n.field(0)) }
func (n numeric) sign() uint16       { return n.field(2) }
func (n numeric) decimals() int      { return int(n.field(3)) }

// whole counts the groups before the point. It may be more than there are, or negative.
func (n numeric) whole() int { return int(int16(n.field(1))) + 1 }

func (n numeric) group(i int) uint64 {
	if i < 0 || i >= n.groups() {
		return 0
	}
	return uint64(n.field(4 + i))
}

func receiveDecimal(c *Column, value []byte) string {
	n := numeric(value)
	if len(n) < 8 || len(n) != 8+2*n.groups() {
		return unreadable
	}
	unscaled, ok := n.unscaled(c.typ.Scale)
	if !ok || unscaled >= tenTo(c.typ.Precision) {
		return n.text()
	}
	signed := int64(unscaled)
	if n.sign() == numericNegative {
		signed = -signed
	}
	c.append128(uint64(signed), uint64(signed>>63))
	return ""
}

func tenTo(power int) uint64 { return decimal128.GetScaleMultiplier(power).LowBits() }

// unscaled returns the magnitude times 10^scale, if that is sure to be a whole number and to fit.
func (n numeric) unscaled(scale int) (value uint64, ok bool) {
	digits, stored := groupDigits*n.whole()+scale, groupDigits*n.groups()
	finite := n.sign() == numericPositive || n.sign() == numericNegative
	if !finite || n.decimals() > scale || digits < 0 || max(digits, stored) > maxDigits {
		return 0, false
	}
	for rest := n[8:]; len(rest) >= 2; rest = rest[2:] {
		value = value*10_000 + uint64(rest.field(0))
	}
	if digits < stored {
		return value / tenTo(stored-digits), true
	}
	return value * tenTo(digits-stored), true
}

func (n numeric) text() string {
	var sign string
	switch n.sign() {
	case numericNaN:
		return "NaN"
	case numericInfinity:
		return "Infinity"
	case numericMinusInfinity:
		return "-Infinity"
	case numericNegative:
		sign = "-"
	}
	whole := cmp.Or(strings.TrimLeft(n.digits(0, groupDigits*max(n.whole(), 0)), "0"), "0")
	return strings.TrimSuffix(sign+whole+"."+n.digits(n.whole(), n.decimals()), ".")
}

// digits prints so many, from the start of a group.
func (n numeric) digits(first, count int) string {
	var text []byte
	for i := first; len(text) < count; i++ {
		text = fmt.Appendf(text, "%0*d", groupDigits, n.group(i))
	}
	return string(text[:count])
}
