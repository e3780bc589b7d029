package source

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"tarn/wal"
)

// Publication is the publication that a pipeline reads, or would create.
type Publication struct {
	Name string
	OID  uint32 // zero if it does not exist
	// Own is set if tarn made it for this slot, or would. Any other is used as it is and never altered, and so is
	// every one on a standby.
	Own bool
	// OtherSlot is set if tarn made it for another pipeline.
	OtherSlot string
	// Omits lists the kinds of change that it does not publish.
	Omits []string

	writer    wal.XID
	allTables bool
	viaRoot   bool
	generated bool // sends stored generated columns
	tables    map[uint32]listing
	schemas   map[uint32]wal.XID
}

// listing is a table's row in pg_publication_rel.
type listing struct {
	writer   wal.XID
	columns  []int16 // nil for all
	filtered bool
}

// ownComment marks a publication as tarn's. The slot's name follows it.
const ownComment = "managed by tarn for slot "

func (p *Publication) queue(batch *pgx.Batch, name, slot string, major int) {
	*p = Publication{
		Name: name, Own: true, generated: major >= 18, tables: map[uint32]listing{}, schemas: map[uint32]wal.XID{},
	}
	var comment string
	var standby bool
	queue(batch, `
		SELECT oid, xmin, puballtables, pubviaroot, coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false),
		       array_remove(ARRAY[CASE WHEN NOT pubinsert THEN 'insert' END, CASE WHEN NOT pubupdate THEN 'update' END,
		           CASE WHEN NOT pubdelete THEN 'delete' END, CASE WHEN NOT pubtruncate THEN 'truncate' END], NULL),
		       coalesce(obj_description(oid, 'pg_publication'), ''), pg_is_in_recovery()
		FROM pg_publication p WHERE pubname::text = $1`, []any{name},
		[]any{&p.OID, (*uint32)(&p.writer), &p.allTables, &p.viaRoot, &p.generated, &p.Omits, &comment, &standby}, func() {
			owner, marked := strings.CutPrefix(comment, ownComment)
			if p.Own = marked && owner == slot && !standby; marked && owner != slot {
				p.OtherSlot = owner
			}
		})
	const ofPublication = "(SELECT oid FROM pg_publication WHERE pubname::text = $1)"
	var oid uint32
	var l listing
	narrowing := "NULL::int2[], false"
	if major >= 15 {
		narrowing = "prattrs::int2[], prqual IS NOT NULL"
		queue(batch, "SELECT pnnspid, xmin FROM pg_publication_namespace WHERE pnpubid = "+ofPublication, []any{name},
			[]any{&oid, (*uint32)(&l.writer)}, func() { p.schemas[oid] = l.writer })
	}
	queue(batch, "SELECT prrelid, xmin, "+narrowing+" FROM pg_publication_rel WHERE prpubid = "+ofPublication, []any{name},
		[]any{&oid, (*uint32)(&l.writer), &l.columns, &l.filtered}, func() { p.tables[oid], l = l, listing{} })
}

// route follows pgoutput in deciding as which relation a leaf's changes are sent. Membership is empty if they are not.
func (c *Catalog) route(leaf *relation) (as *relation, membership string) {
	p := &c.Publication
	as, path := leaf, ""
	for r := leaf; r != nil; r = c.relations[r.Parent] {
		var how string
		if l, listed := p.tables[r.OID]; listed {
			how = fmt.Sprint(" listed ", l.writer)
		}
		if writer, listed := p.schemas[r.SchemaOID]; listed {
			how += fmt.Sprint(" in schema ", writer, r.TypeWriter)
		}
		if p.allTables {
			how = " all"
		}
		if membership += how; how != "" && p.viaRoot {
			as = r
		}
		if r.Parent != 0 {
			path += fmt.Sprint(" attached ", r.ParentWriter)
		}
	}
	if membership == "" {
		return leaf, ""
	}
	return as, fmt.Sprint(p.OID, p.writer) + membership + path
}

// filters reports whether a row filter holds for r. Publishing its whole schema overrides one.
func (p *Publication) filters(r *relation) bool {
	_, bySchema := p.schemas[r.SchemaOID]
	return p.tables[r.OID].filtered && !bySchema
}

// sends reports whether the stream carries this column of r.
func (p *Publication) sends(r *relation, c column) bool {
	if list := p.tables[r.OID].columns; list != nil {
		return slices.Contains(list, c.Number)
	}
	return !c.Dropped && (c.Generated == "" || c.Generated == "s" && p.generated)
}

// CreatePublication makes tarn's own publication, with no tables yet.
func (c *Conn) CreatePublication(ctx context.Context, name, slot string) error {
	options := ""
	if c.Major >= 18 {
		// Without this, UPDATE fails on a table whose identity holds a generated column.
		options = " WITH (publish_generated_columns = stored)"
	}
	err := c.PgConn().Exec(ctx, fmt.Sprintf("CREATE PUBLICATION %[1]s%[2]s; COMMENT ON PUBLICATION %[1]s IS %[3]s",
		Quote(name), options, quoteLiteral(ownComment+slot))).Close()
	if err != nil {
		return fmt.Errorf("create publication %s: %w", name, Classify(err))
	}
	return nil
}

// DropPublication drops a publication.
func (c *Conn) DropPublication(ctx context.Context, name string) error {
	if err := c.PgConn().Exec(ctx, "DROP PUBLICATION IF EXISTS "+Quote(name)).Close(); err != nil {
		return fmt.Errorf("drop publication %s: %w", name, Classify(err))
	}
	return nil
}

// OwnPublications returns, by name, the slot for which tarn made each of its publications in this database.
func (c *Conn) OwnPublications(ctx context.Context) (map[string]string, error) {
	owners := map[string]string{}
	var name, comment string
	rows, _ := c.Query(ctx, `SELECT pubname::text, obj_description(oid, 'pg_publication') FROM pg_publication
		WHERE starts_with(obj_description(oid, 'pg_publication'), $1)`, ownComment)
	_, err := pgx.ForEachRow(rows, []any{&name, &comment}, func() error {
		owners[name] = strings.TrimPrefix(comment, ownComment)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the publications: %w", err)
	}
	return owners, nil
}

// Amendments returns the statements that make tarn's own publication hold just the tables that can be mirrored.
// Removals come first, since the application's updates may be failing.
func (c *Catalog) Amendments(tables []Table) []string {
	if !c.Publication.Own {
		return nil
	}
	alter := "ALTER PUBLICATION " + Quote(c.Publication.Name)
	var drops, adds []string
	unwanted := maps.Clone(c.Publication.tables)
	for _, table := range tables {
		for _, heap := range table.Heaps {
			if _, listed := c.Publication.tables[heap.OID]; !listed {
				adds = append(adds, alter+" ADD TABLE ONLY "+heap.Name.SQL())
			}
			delete(unwanted, heap.OID)
		}
	}
	for _, oid := range slices.Sorted(maps.Keys(unwanted)) {
		drops = append(drops, c.release(c.relations[oid]))
	}
	return append(drops, adds...)
}

// Releases returns those of the Amendments that the application is waiting for, whatever the selection.
func (c *Catalog) Releases() (statements []string) {
	for oid := range c.Publication.tables {
		if leaf := c.relations[oid]; c.Publication.Own && leaf != nil && c.updateProblems(leaf) != nil {
			statements = append(statements, c.release(leaf))
		}
	}
	return statements
}

func (c *Catalog) release(r *relation) string {
	return "ALTER PUBLICATION " + Quote(c.Publication.Name) + " DROP TABLE ONLY " + r.name().SQL()
}

// Amend runs one of the Amendments. It reports false, with no error, if a migration holds the table or has changed it.
func (c *Conn) Amend(ctx context.Context, statement string) (bool, error) {
	// The lock that this takes does not conflict with reads or writes, so none queues behind it. Waiting a little
	// longer than deadlock_timeout makes autovacuum give way.
	err := c.PgConn().Exec(ctx, "SET LOCAL lock_timeout = '1500ms'; "+statement).Close()
	const codeDuplicateObject, codeDeadlock = "42710", "40P01"
	if IsBusy(err) || IsChanged(err) ||
		hasCode(err, codeUndefinedObject, codeDuplicateObject, codeInvalidParameter, codeDeadlock) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", statement, Classify(err))
	}
	return true, nil
}

// SetFullIdentity reports false, with no error, if the table was in use. It never queues for its lock.
func (c *Conn) SetFullIdentity(ctx context.Context, table Name) (bool, error) {
	err := c.PgConn().Exec(ctx, fmt.Sprintf("LOCK TABLE ONLY %[1]s NOWAIT; ALTER TABLE ONLY %[1]s REPLICA IDENTITY FULL",
		table.SQL())).Close()
	if IsBusy(err) || IsChanged(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("set the replica identity of %s: %w", table, Classify(err))
	}
	return true, nil
}
