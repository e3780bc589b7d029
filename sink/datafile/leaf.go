package datafile

import (
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"tarn/schema"
)

// leaf is how Parquet stores a field, or the elements of a list, as Iceberg's specification asks.
type leaf struct {
	schema.Field
	required bool
	physical format.Type
	width    int // of a value in an open page, or zero if that varies
}

func newLeaf(f schema.Field, required bool) leaf {
	l := leaf{Field: f, required: required}
	switch kind, digits := f.Type.Kind, f.Type.Precision; {
	case kind == schema.Boolean:
		l.physical, l.width = format.Boolean, 1
	case kind == schema.Float:
		l.physical, l.width = format.Float, 4
	case kind == schema.Double:
		l.physical, l.width = format.Double, 8
	case kind == schema.String, kind == schema.Binary:
		l.physical = format.ByteArray
	case kind == schema.UUID:
		l.physical, l.width = format.FixedLenByteArray, 16
	case kind == schema.Decimal && digits > 18:
		l.physical, l.width = format.FixedLenByteArray, decimal128.GetMaxValue(int32(digits)).BigInt().BitLen()/8+1
	case kind == schema.Int, kind == schema.Date, kind == schema.Decimal && digits <= 9:
		l.physical, l.width = format.Int32, 4
	default:
		l.physical, l.width = format.Int64, 8
	}
	return l
}

func (l *leaf) path() []string {
	if l.Type.IsList() {
		return []string{l.Name, "list", "element"}
	}
	return []string{l.Name}
}

// elements returns the field's part of a file's schema, from the top down.
func (l *leaf) elements() []format.SchemaElement {
	value := l.annotated()
	value.Name, value.FieldID = l.Name, int32(l.ID)
	value.Type, value.RepetitionType = thrift.New(l.physical), thrift.New(format.Optional)
	if l.required {
		value.RepetitionType.Set(format.Required)
	}
	if l.physical == format.FixedLenByteArray {
		value.TypeLength.Set(int32(l.width))
	}
	if !l.Type.IsList() {
		return []format.SchemaElement{value}
	}
	path, one := l.path(), thrift.New[int32](1)
	list := annotation(&format.ListType{}, deprecated.List)
	list.Name, list.FieldID, list.RepetitionType, list.NumChildren = value.Name, value.FieldID, value.RepetitionType, one
	repeated := format.SchemaElement{Name: path[1], RepetitionType: thrift.New(format.Repeated), NumChildren: one}
	value.Name, value.FieldID = path[2], int32(l.ElementID())
	return []format.SchemaElement{list, repeated, value}
}

// annotated returns an element that says only what the physical type stands for.
func (l *leaf) annotated() (e format.SchemaElement) {
	micros := format.TimeUnit{Value: &format.MicroSeconds{}}
	switch l.Type.Kind {
	case schema.String:
		e = annotation(&format.StringType{}, deprecated.UTF8)
	case schema.Date:
		e = annotation(&format.DateType{}, deprecated.Date)
	case schema.Time:
		e = annotation(&format.TimeType{Unit: micros}, deprecated.TimeMicros)
	case schema.Timestamp, schema.Timestamptz:
		utc := l.Type.Kind == schema.Timestamptz
		e = annotation(&format.TimestampType{IsAdjustedToUTC: utc, Unit: micros}, deprecated.TimestampMicros)
	case schema.UUID:
		e.LogicalType.Value = &format.UUIDType{}
	case schema.Decimal:
		decimal := &format.DecimalType{Precision: int32(l.Type.Precision), Scale: int32(l.Type.Scale)}
		e = annotation(decimal, deprecated.Decimal)
		e.Precision, e.Scale = thrift.New(decimal.Precision), thrift.New(decimal.Scale)
	default:
	}
	return e
}

// annotation gives a type in both of Parquet's ways, since some readers know only the older.
func annotation(logical format.LogicalTypeValue, converted deprecated.ConvertedType) format.SchemaElement {
	return format.SchemaElement{LogicalType: format.LogicalType{Value: logical}, ConvertedType: thrift.New(converted)}
}
