package ingest

import (
	"errors"
	"io"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/jackc/pglogrepl"

	"tarn/wal"
)

// The server sends a large transaction in segments while it is still running. They are spooled as they are, Relation
// messages included, and decoded in their place in commit order if it commits.

func (d *decoder) startSegment(xid wal.XID) {
	if d.spools[xid] == nil {
		d.spools[xid] = newSpool(d.options.SpoolDir)
	}
	d.streaming = d.spools[xid]
}

func (d *decoder) stopSegment() error {
	segment := d.streaming
	if d.streaming = nil; segment == nil {
		return errMalformed
	}
	return segment.pause()
}

// abort drops a transaction, or one of its subtransactions. The server names each nested one by itself.
func (d *decoder) abort(xid, subtransaction wal.XID) {
	switch spool := d.spools[xid]; {
	case spool == nil:
	case subtransaction == xid:
		spool.close()
		delete(d.spools, xid)
	default:
		spool.aborted.Add(uint32(subtransaction))
	}
}

func (d *decoder) commitSpool(commit wal.Commit, end wal.LSN) error {
	if d.spools[commit.XID] == nil {
		return errMalformed
	}
	if err := d.begin(commit); err != nil || !d.inside {
		return err
	}
	// The server tells of an origin here only if the very first change had one.
	d.replay, d.replayEnd, d.claimed = d.spools[commit.XID], end, true
	return d.findUnannouncedAborts()
}

// findUnannouncedAborts makes up for the server, which sends the abort only of a subtransaction that had changes in
// memory when a segment ended. One whose changes were all read back from the server's disk may have had none.
func (d *decoder) findUnannouncedAborts() error {
	doubtful := roaring.AndNot(&d.replay.writers, &d.replay.aborted)
	if doubtful.Remove(uint32(d.commit.XID)); doubtful.IsEmpty() {
		return nil
	}
	rolledBack, err := d.options.RolledBack(doubtful.ToArray())
	d.replay.unannounced.AddMany(rolledBack)
	return err
}

func (d *decoder) replayBlock() error {
	block, err := d.replay.next()
	if errors.Is(err, io.EOF) {
		d.abort(d.commit.XID, d.commit.XID)
		d.replay = nil
		return d.end(d.replayEnd)
	}
	for c := (cursor{data: block}); err == nil && len(c.data) > 0; {
		message := cursor{data: c.take(int(c.uint32()))}
		kind, xid := pglogrepl.MessageType(message.byte()), message.uint32()
		switch err = message.err(); {
		case err != nil, d.replay.aborted.Contains(xid):
		// Without an abort the server takes a relation to be described, so its Relation message still counts.
		case d.replay.unannounced.Contains(xid) && kind != pglogrepl.MessageTypeRelation:
			d.attribute(message.uint32())
		default:
			err = d.change(kind, message.data)
		}
	}
	return err
}

func (d *decoder) discard() {
	for xid := range d.spools {
		d.abort(xid, xid)
	}
}
