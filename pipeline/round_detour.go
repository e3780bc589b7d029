package pipeline

import (
	"cmp"

	"tarn/ingest"
	"tarn/source"
)

// Text takes twice a bytea's size, and the server can send no row of over 1 GB. A text stream that meets such a row
// makes a detour: it goes past it in binary, with the server printing the values that tarn cannot read.

// beginDetour returns what the session must close.
func (l *leader) beginDetour(s *session, options *ingest.Options) (*source.Printer, error) {
	printer, err := l.config.Source.NewPrinter(s.ctx, l.charset)
	options.Binary = true
	options.Print = func(typeOID uint32, value []byte) ([]byte, error) { return printer.Print(s.ctx, typeOID, value) }
	return printer, err
}

// endDetour ends the session once a checkpoint lies past all that the text stream can have seen. The row may belong to
// a transaction that is still open, which the server would send again.
func (r *rounds) endDetour() error {
	if !r.job.detour || r.roundEnd < r.backlogEnd || r.roundEnd != r.stream.Position() || r.stream.Spooling() {
		return nil
	}
	r.job.detour = false
	return cmp.Or(r.queue.drain(), ingest.ErrNeedsText)
}
