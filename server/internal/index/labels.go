package index

import (
	"database/sql"
	"encoding/json"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/input"
)

// A label is a tenant or a tag. The label tables have a row for each label of each action or series, with all
// that a list filters and sorts by. Triggers keep them, so that no way of removing a row can leave its labels behind.
const labelSchema = `
CREATE TABLE labels (
	place INTEGER, field TEXT, label BLOB, state TEXT, due INTEGER, key BLOB, kind TEXT, tenant BLOB, PRIMARY KEY (place, field, label)
) WITHOUT ROWID;
CREATE INDEX by_label_due ON labels (field, label, state, due, place, key, kind, tenant);
CREATE INDEX by_label_key ON labels (field, label, state, key, due, place, kind, tenant);
CREATE TRIGGER action_added AFTER INSERT ON actions WHEN ` + hasLabels + ` BEGIN ` + addLabels + ` END;
CREATE TRIGGER action_changed AFTER UPDATE ON actions WHEN (` + hasLabels + ` OR ` + hadLabels + `)
	AND (old.state, old.due, old.tenant, old.tags) IS NOT (new.state, new.due, new.tenant, new.tags)
	BEGIN DELETE FROM labels WHERE place = old.place; ` + addLabels + ` END;
CREATE TRIGGER action_removed AFTER DELETE ON actions WHEN ` + hadLabels + ` BEGIN DELETE FROM labels WHERE place = old.place; END;

CREATE TABLE series_labels (key BLOB, kind TEXT, field TEXT, label BLOB, state TEXT, PRIMARY KEY (key, kind, field, label)) WITHOUT ROWID;
CREATE INDEX series_by_label ON series_labels (field, label, state, key, kind);
CREATE TRIGGER series_saved AFTER INSERT ON series BEGIN
	DELETE FROM series_labels WHERE key = new.key AND kind = new.kind;
	INSERT INTO series_labels SELECT new.key, new.kind, field, label, new.state FROM ` + newLabels + `;
END;
CREATE TRIGGER series_removed AFTER DELETE ON series BEGIN DELETE FROM series_labels WHERE key = old.key AND kind = old.kind; END;
`

const (
	hasLabels = `coalesce(new.tenant, new.tags) NOT NULL`
	hadLabels = `coalesce(old.tenant, old.tags) NOT NULL`
	newLabels = `(SELECT 'tag' AS field, CAST(value AS BLOB) AS label FROM json_each(new.tags)
		UNION ALL SELECT 'tenant', new.tenant WHERE new.tenant NOT NULL)`
	addLabels = `INSERT INTO labels SELECT new.place, field, label, new.state, new.due, new.key, new.kind, new.tenant FROM ` + newLabels + `;`

	// A list by label walks that label's rows, and ofKindAndTenant tells which of them pass the filter's other parts.
	underLabel      = `field = :field AND label = :label`
	ofKindAndTenant = `(:kind IN ('', kind) AND (:tenant IS NULL OR tenant IS :tenant))`
)

// Labels narrows a list to what has the tag and the tenant. An empty one lets everything through.
type Labels struct{ Tag, Tenant string }

func (l Labels) given() bool { return l != Labels{} }

func (l Labels) check() error {
	if l.Tag != "" {
		if err := input.ValidateLabel("tag", l.Tag); err != nil {
			return err
		}
	}
	if l.Tenant != "" {
		return input.ValidateLabel("tenant", l.Tenant)
	}
	return nil
}

// arguments walks the tag if both are given, as a tag tends to have fewer actions.
func (l Labels) arguments() []any {
	field, label := "tag", l.Tag
	if label == "" {
		field, label = "tenant", l.Tenant
	}
	return []any{sql.Named("field", field), sql.Named("label", []byte(label)), sql.Named("tenant", tenantColumn(l.Tenant))}
}

func tenantColumn(tenant string) any {
	if tenant == "" {
		return nil
	}
	return []byte(tenant)
}

func tagsColumn(tags action.Tags) any {
	if tags == (action.Tags{}) {
		return nil
	}
	list, _ := json.Marshal(tags)
	return string(list)
}

func tagsOf(column []byte) (tags action.Tags, err error) {
	if column != nil {
		err = json.Unmarshal(column, &tags)
	}
	return tags, err
}
