package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// ErrUnprintable means that the server cannot be asked for the text of a binary value.
var ErrUnprintable = errors.New("a value came in a form that tarn cannot read")

// firstMadeObject is the lowest OID that is not fixed in the server's source.
const firstMadeObject = 10_000

// Printer has the server turn binary values into the text that it would have sent, at one round trip each.
type Printer struct{ conn *Conn }

// NewPrinter takes and gives text in the encoding that a Feed has.
func (s Source) NewPrinter(ctx context.Context, charset Charset) (*Printer, error) {
	conn, err := s.Connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.PgConn().Exec(ctx, "SET client_encoding = "+quoteLiteral(charset.Name)).Close(); err != nil {
		conn.Close()
		return nil, fmt.Errorf("set the encoding: %w", err)
	}
	return &Printer{conn}, nil
}

// Close ends its connection.
func (p *Printer) Close() { p.conn.Close() }

// Print takes only built-in types. Reading another may run a domain's checks, which are its owner's code, with tarn's
// rights. The server rewrites the declaration of an xml value on each trip.
func (p *Printer) Print(ctx context.Context, typeOID uint32, value []byte) ([]byte, error) {
	if typeOID >= firstMadeObject || typeOID == pgtype.XMLOID || typeOID == pgtype.XMLArrayOID {
		return nil, ErrUnprintable
	}
	result := p.conn.PgConn().ExecParams(
		ctx, "SELECT $1", [][]byte{value}, []uint32{typeOID}, []int16{pgx.BinaryFormatCode}, nil).Read()
	if refusal, ok := errors.AsType[*pgconn.PgError](result.Err); ok && refusal.SeverityUnlocalized == "ERROR" {
		return nil, fmt.Errorf("%w (SQLSTATE %s)", ErrUnprintable, refusal.Code)
	} else if result.Err != nil {
		return nil, fmt.Errorf("have the server print a value: %w", result.Err)
	}
	if len(result.Rows) != 1 {
		return nil, ErrUnprintable
	}
	return result.Rows[0][0], nil
}
