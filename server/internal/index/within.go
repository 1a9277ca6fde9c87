package index

import (
	"database/sql"
	"encoding/json"
	"strconv"
)

// Within has the only kinds that a reader may see, or is nil for all. It is a condition of the query
// and never a filter on its rows, because a cursor holds the last row that was looked at, matched or not.
// So a list by label passes over that label's entries of other kinds without counting them against its budget.
type Within []string

func (w Within) argument() any {
	list, _ := json.Marshal(w)
	return sql.Named("within", string(list))
}

// condition is empty, or ends in AND.
func (w Within) condition() string {
	if w == nil {
		return ""
	}
	return `kind IN (SELECT value FROM json_each(:within)) AND `
}

// each returns a condition for each kind, so that each is a range of an index that is already in order.
func (w Within) each() []string {
	conditions := make([]string, len(w))
	for i := range w {
		conditions[i] = `kind = (:within ->> ` + strconv.Itoa(i) + `) AND `
	}
	return conditions
}
