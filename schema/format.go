package schema

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Format returns a value for people to read: NULL, or text that PostgreSQL takes as input for the column.
func (r *Rows) Format(column, row int) string {
	if escaped := r.exactText(column, row); escaped != nil {
		return unescape(escaped)
	}
	return r.columns[column].format(r.layout[column].Type, row)
}

func (v *columnView) format(t Type, i int) string {
	switch {
	case v.isNull(i):
		return "NULL"
	case t.IsList():
		return v.formatList(t, i)
	case t.Kind == Boolean:
		return strconv.FormatBool(v.boolean(i))[:1]
	}
	return formatBytes(t, v.bytes(i))
}

func (v *columnView) formatList(t Type, i int) string {
	delimiter := string(rune(t.Delimiter))
	var elements []string
	for e := int(v.offsets[i]); e < int(v.offsets[i+1]); e++ {
		text := v.element.format(t.element(), e)
		ambiguous := text == "" || strings.EqualFold(text, "NULL") && !v.element.isNull(e)
		if ambiguous || strings.ContainsAny(text, "{}\"\\ \t\n\r\v\f"+delimiter) {
			text = QuoteElement(text)
		}
		elements = append(elements, text)
	}
	return "{" + strings.Join(elements, delimiter) + "}"
}

// QuoteElement returns text as an element of an array in PostgreSQL's text.
func QuoteElement(text string) string {
	return `"` + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), `"`, `\"`) + `"`
}

func formatBytes(t Type, value []byte) string {
	const clock = "15:04:05.999999"
	le := binary.LittleEndian
	switch t.Kind {
	case Int:
		return strconv.Itoa(int(int32(le.Uint32(value))))
	case Long:
		return strconv.FormatInt(int64(le.Uint64(value)), 10)
	case Float:
		return formatFloat(float64(math.Float32frombits(le.Uint32(value))), 32)
	case Double:
		return formatFloat(math.Float64frombits(le.Uint64(value)), 64)
	case Decimal:
		unscaled := decimal128.New(int64(le.Uint64(value[8:])), le.Uint64(value))
		unit := decimal128.GetScaleMultiplier(t.Scale)
		return new(big.Rat).SetFrac(unscaled.BigInt(), unit.BigInt()).FloatString(t.Scale)
	case Date:
		return formatMoment(time.Unix(int64(int32(le.Uint32(value)))*(microsPerDay/microsPerSecond), 0), "")
	case Time:
		return time.UnixMicro(int64(le.Uint64(value))).UTC().Format(clock)
	case Timestamp:
		return formatMoment(time.UnixMicro(int64(le.Uint64(value))), " "+clock)
	case Timestamptz:
		return formatMoment(time.UnixMicro(int64(le.Uint64(value))), " "+clock+"-07")
	case UUID:
		return fmt.Sprintf("%x-%x-%x-%x-%x", value[:4], value[4:6], value[6:8], value[8:10], value[10:])
	case Binary:
		return `\x` + hex.EncodeToString(value)
	default:
		return string(value)
	}
}

func formatFloat(value float64, bits int) string {
	if math.IsInf(value, 0) {
		return strings.TrimPrefix(fmt.Sprint(value), "+") + "inity"
	}
	return strconv.FormatFloat(value, 'g', -1, bits)
}

// formatMoment prints the date, then the time of day in the given layout, then the era.
func formatMoment(moment time.Time, clock string) string {
	moment = moment.UTC()
	year, era := moment.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	return fmt.Sprintf("%04d%s%s", year, moment.Format("-01-02"+clock), era)
}
