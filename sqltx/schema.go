package sqltx

import (
	"fmt"
	"strings"

	"github.com/unless/unless/sqltx/internal/driver"
)

const (
	// tableFormat is the version of the tables.
	tableFormat = 1
	// rowFormat is that of the rows that are written. Earlier ones are read too, and later ones are left to a later release.
	rowFormat = 3
)

// Schema has the statements that make the tables, for a migration tool of your own. Each
// ends with a semicolon. [NewOutbox] and [NewInbox] accept tables that were made this way.
type Schema struct {
	// Outbox creates the table unless_outbox and its indexes. Inbox does the same for unless_inbox.
	Outbox, Inbox string
}

// PostgresSchema returns the statements for PostgreSQL.
func PostgresSchema() Schema { return schemaOf(dialectOf(driver.Postgres)) }

// SQLiteSchema returns the statements for SQLite.
func SQLiteSchema() Schema { return schemaOf(dialectOf(driver.SQLite)) }

func schemaOf(flavour dialect) Schema {
	return Schema{Outbox: outboxTable().statements(flavour), Inbox: inboxTable().statements(flavour)}
}

// table describes a table, both to make it and to check one that is there. Keys
// are bytes, as PostgreSQL's text cannot hold NUL. Times are Unix microseconds.
type table struct {
	name    string
	columns []column
	// key names the columns that are unique together.
	key []string
	// indexes only save time, so a table that lacks them is used.
	indexes []string
}

type column struct {
	name     string
	holds    columnType
	nullable bool
	// byDefault is the SQL of the column's default, if it has one.
	byDefault string
}

type columnType int

const (
	textType columnType = iota
	bytesType
	integerType
	bigintType
	booleanType
	// serialType is the primary key. A serial must never be used twice: a slow relay deletes by it, long after another may have.
	serialType
)

func inboxTable() table {
	return table{
		name: "unless_inbox",
		columns: []column{
			{name: "namespace", holds: textType},
			{name: "business_key", holds: bytesType},
			{name: "done_at", holds: bigintType},
		},
		key:     []string{"namespace", "business_key"},
		indexes: []string{"unless_inbox_age ON unless_inbox (namespace, done_at)"},
	}
}

func outboxTable() table {
	return table{
		name: "unless_outbox",
		columns: []column{
			{name: "seq", holds: serialType},
			{name: "namespace", holds: textType},
			{name: "format", holds: integerType},
			{name: "kind", holds: textType},
			{name: "action_key", holds: bytesType},
			{name: "command", holds: textType},
			{name: "payload", holds: bytesType, nullable: true},
			{name: "written_at", holds: bigintType},
			{name: "retry_at", holds: bigintType, byDefault: "0"},
			{name: "attempts", holds: integerType, byDefault: "0"},
			{name: "problem", holds: textType, byDefault: "''"},
			{name: "parked", holds: booleanType, byDefault: "FALSE"},
		},
		key: []string{"seq"},
		indexes: []string{
			"unless_outbox_key ON unless_outbox (kind, action_key, seq)",
			"unless_outbox_open ON unless_outbox (namespace, seq) WHERE " + isOpen,
		},
	}
}

func (t table) statements(flavour dialect) string {
	var lines []string
	for _, c := range t.columns {
		lines = append(lines, fmt.Sprintf("%-12s %s", c.name, c.definition(flavour)))
	}
	if t.columns[0].holds != serialType {
		lines = append(lines, "PRIMARY KEY ("+strings.Join(t.key, ", ")+")")
	}
	text := fmt.Sprintf("CREATE TABLE %s (\n    %s\n);\n", t.name, strings.Join(lines, ",\n    "))
	for _, index := range t.indexes {
		text += "CREATE INDEX " + index + ";\n"
	}
	return text
}

func (c column) definition(flavour dialect) string {
	text := flavour.types[c.holds].declared
	if !c.nullable && c.holds != serialType {
		text += " NOT NULL"
	}
	if c.byDefault != "" {
		text += " DEFAULT " + c.byDefault
	}
	return text
}
