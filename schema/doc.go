// Package schema says what PostgreSQL's types and values become in the lake, and what a change of a table's shape
// means.
//
// Copy and stream both feed PostgreSQL's output to a Builder, which decodes it straight into the buffers of an Arrow
// record batch. The parsers take what the server prints under DateStyle=ISO, TimeZone=UTC and bytea_output=hex, not all
// that it accepts as input. A type that has a Receiver may come in its binary form, with the same result.
//
// A misfit is a value that its column cannot hold, such as an infinite date. The column gets a stand-in, and the
// row's ExactField gets the value's text. A cell's value is therefore its entry in ExactField if it has one, and the
// column's otherwise. Rows and Builder.Copy follow that rule; code that reads the Arrow arrays sees the stand-ins.
//
// A record batch owns its buffers until its last Release, on any goroutine, after which its Builder fills them again.
// Nothing that was borrowed from a batch, a Rows included, may be used after that.
package schema
