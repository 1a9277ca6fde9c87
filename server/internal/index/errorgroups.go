package index

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/coding"
)

const (
	maxErrorGroups = 50
	// maxErrorScan bounds the index entries that one count of errors looks at.
	maxErrorScan = 50_000
	// maxPattern is well short of where a long error is cut, as that place moves with the length of its key.
	maxPattern = 400
)

var (
	// variableText matches a word with a digit or a masked name in it, and a chain of those, such as a time or an address.
	variableText = regexp.MustCompile(`[\pL_-]*[\pN#][\pL\pN#_-]*(?:[.:,+/][\pL_-]*[\pN#][\pL\pN#_-]*)*`)
	// statusCode finds an HTTP status, which tells one error from another as other numbers do not.
	statusCode = regexp.MustCompile(
		`(?i)(?:^|\b(?:answered|returned|responded|got|status|code|error|http(?:/[\d.]+)?)(?:[ _]?code| with| of)?\W{1,3})([1-5]\d\d)\b`)
	errorGroupID = regexp.MustCompile(`^[0-9a-f]{16}$`)
)

// errorGroupOf returns the id of the group of an action's last error, which has been decoded, or nil if it has none.
func errorGroupOf(a action.Action) any {
	if a.LastError == "" {
		return nil
	}
	masked := mask(mask(a.LastError, a.Key), a.ID)
	pattern := variableText.ReplaceAllString(masked, "#")
	if status := statusCode.FindStringSubmatch(masked); status != nil {
		pattern = status[1] + " " + pattern
	}
	sum := sha256.Sum256([]byte(a.Kind + "/" + pattern[:min(len(pattern), maxPattern)]))
	if a.LastError == coding.Unreadable {
		return unreadGroup + hex.EncodeToString(sum[:4])
	}
	return hex.EncodeToString(sum[:8])
}

// mask replaces a name wherever it is not part of a longer word.
func mask(text, name string) string {
	parts := strings.Split(text, name)
	var masked strings.Builder
	masked.WriteString(parts[0])
	for i, part := range parts[1:] {
		before, _ := utf8.DecodeLastRuneInString(parts[i])
		after, _ := utf8.DecodeRuneInString(part)
		if unicode.IsLetter(before) || unicode.IsLetter(after) {
			masked.WriteString(name)
		} else {
			masked.WriteByte('#')
		}
		masked.WriteString(part)
	}
	return masked.String()
}

// ErrorGroup counts the actions of one kind whose last errors differ only in keys, ids and numbers.
type ErrorGroup struct {
	ID, Kind, Sample string
	Count            int
	States           map[action.State]int

	samplePlace int64
	sampleKey   string
}

// ErrorGroups has the largest groups, largest first, and the number of actions in the others.
type ErrorGroups struct {
	Groups []*ErrorGroup
	Others int
	// Partial says that the count stopped at its limit.
	Partial bool
}

// Errors groups the actions that pass the filter's kinds, states, labels and prefix. Its work is bounded.
func (x *Index) Errors(ctx context.Context, filter Filter) (found ErrorGroups, err error) {
	s, err := newSearch(filter)
	if err != nil {
		return found, err
	}
	err = x.read(ctx, func(tx *sql.Tx) error {
		found, err = s.errorGroups(tx, maxErrorScan)
		return err
	})
	if err != nil {
		return found, fmt.Errorf("unless: read the index: %w", err)
	}
	for _, group := range found.Groups {
		group.Sample = x.coder().DecodeText(ctx, group.Kind, group.sampleKey, group.Sample)
	}
	return found, nil
}

func (s search) errorGroups(tx *sql.Tx, budget int) (found ErrorGroups, err error) {
	rows := s.from("due", "", s.states) + inTimes
	if s.byKey() {
		rows = s.from("key", "", s.states) + inKeys + ` AND ` + inTimes
	}
	query := `SELECT id, state, count(*), min(place) FROM (
		SELECT iif(` + s.passes() + `, ` + s.errorGroup() + `, NULL) AS id, state, place ` + rows + ` LIMIT :budget) GROUP BY id, state`
	groups, scanned := map[string]*ErrorGroup{}, 0
	err = eachRow(tx, query, s.arguments(budget), func(rows *sql.Rows) (bool, error) {
		var id sql.NullString
		var state action.State
		var count int
		var place int64
		err := rows.Scan(&id, &state, &count, &place)
		scanned += count
		if id.Valid {
			if groups[id.String] == nil {
				groups[id.String] = &ErrorGroup{ID: id.String, States: map[action.State]int{}, samplePlace: place}
			}
			groups[id.String].Count += count
			groups[id.String].States[state] = count
		}
		return true, err
	})
	if err != nil {
		return found, err
	}
	found.Partial = scanned == budget
	largestFirst := func(a, b *ErrorGroup) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.ID, b.ID)) }
	for _, group := range slices.SortedFunc(maps.Values(groups), largestFirst) {
		if len(found.Groups) == maxErrorGroups {
			found.Others += group.Count
			continue
		}
		sample := tx.QueryRow(`SELECT kind, key, last_error FROM actions WHERE place = ?`, group.samplePlace)
		if err := sample.Scan(&group.Kind, &group.sampleKey, &group.Sample); err != nil {
			return found, err
		}
		found.Groups = append(found.Groups, group)
	}
	return found, nil
}

// errorGroup is the group of the row that a walk is at.
func (s search) errorGroup() string {
	if s.Labels.given() {
		return `(SELECT error_group FROM actions WHERE actions.place = labels.place)`
	}
	return `error_group`
}
