package sqltx

import (
	"regexp"

	"github.com/unless/unless/sqltx/internal/driver"
)

// dialect is where the two databases differ.
type dialect struct {
	types map[columnType]sqlType
	// lock makes processes that start together take turns. In SQLite, the first write does.
	lock string
	// columns selects, for each column of the table $1: its name, its type, whether it is NOT NULL,
	// the SQL of its default, and whether it is a serial whose numbers are never used twice.
	columns string
	// uniqueKeys selects, for each unique index that covers all rows of the table $1, its columns joined by commas.
	uniqueKeys string
	// numbers selects the numbers in $1, which is a JSON array.
	numbers string
}

// sqlType is how a column is declared, and a pattern for the types that do as well.
type sqlType struct{ declared, accepted string }

func (s sqlType) accepts(found string) bool {
	return regexp.MustCompile(`(?i)^(` + s.accepted + `)$`).MatchString(found)
}

func dialectOf(d driver.Dialect) dialect {
	if d == driver.SQLite {
		return sqliteDialect()
	}
	return postgresDialect()
}

func sqliteDialect() dialect {
	// SQLite goes by words within a type's name, and ignores any length.
	const integer = ".*int.*"
	return dialect{
		types: map[columnType]sqlType{
			textType:    {"TEXT", ".*(text|char|clob).*"},
			bytesType:   {"BLOB", ".*blob.*|"},
			integerType: {"INTEGER", integer},
			bigintType:  {"BIGINT", integer},
			booleanType: {"BOOLEAN", "bool.*|" + integer},
			serialType:  {"INTEGER PRIMARY KEY AUTOINCREMENT", "integer"},
		},
		columns: `
			SELECT lower(c.name), c.type, c."notnull", coalesce(c.dflt_value, ''), c.pk = 1 AND t.sql LIKE '%AUTOINCREMENT%'
			FROM sqlite_master AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' AND lower(t.name) = $1`,
		uniqueKeys: `
			WITH t (name) AS (SELECT $1)
			SELECT group_concat(lower(c.name)) FROM t, pragma_table_info(t.name) AS c WHERE c.pk > 0 GROUP BY t.name
			UNION
			SELECT group_concat(coalesce(lower(c.name), '?')) FROM t, pragma_index_list(t.name) AS i, pragma_index_info(i.name) AS c
			WHERE i."unique" AND NOT i.partial GROUP BY i.name`,
		numbers: `SELECT value FROM json_each($1)`,
	}
}

func postgresDialect() dialect {
	return dialect{
		types: map[columnType]sqlType{
			textType:    {"TEXT", "text|character varying"},
			bytesType:   {"BYTEA", "bytea"},
			integerType: {"INTEGER", "integer|bigint"},
			bigintType:  {"BIGINT", "bigint"},
			booleanType: {"BOOLEAN", "boolean"},
			serialType:  {"BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "bigint"},
		},
		lock: `SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('unless_format'))`,
		// Unlike information_schema, the catalog shows a role the columns on which it has no rights.
		columns: `
			SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), a.attnotnull, coalesce(pg_get_expr(d.adbin, d.adrelid), ''),
				a.attidentity <> '' OR coalesce(pg_get_expr(d.adbin, d.adrelid), '') LIKE 'nextval(%'
			FROM pg_attribute AS a LEFT JOIN pg_attrdef AS d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
			WHERE a.attrelid = to_regclass($1::text) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`,
		uniqueKeys: `
			SELECT string_agg(pg_get_indexdef(i.indexrelid, n, false), ',') FROM pg_index AS i, generate_series(1, i.indnkeyatts) AS n
			WHERE i.indrelid = to_regclass($1::text) AND i.indisunique AND i.indisvalid AND i.indimmediate AND i.indpred IS NULL
			GROUP BY i.indexrelid`,
		numbers: `SELECT json_array_elements_text($1::text::json)::bigint`,
	}
}
