package index

import (
	"context"
	"database/sql"
	"fmt"
)

// HasLabel reports whether any action or series has the label. The field is "tag" or "tenant".
func (x *Index) HasLabel(ctx context.Context, field, label string, within Within) (has bool, err error) {
	where := ` WHERE ` + within.condition() + underLabel
	query := `SELECT EXISTS (SELECT 1 FROM labels` + where + `) OR EXISTS (SELECT 1 FROM series_labels` + where + `)`
	err = x.read(ctx, func(tx *sql.Tx) error {
		row := tx.QueryRowContext(ctx, query, sql.Named("field", field), sql.Named("label", []byte(label)), within.argument())
		return row.Scan(&has)
	})
	if err != nil {
		return false, fmt.Errorf("unless: read the index: %w", err)
	}
	return has, nil
}
