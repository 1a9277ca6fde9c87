package index

import (
	"cmp"
	"database/sql"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/test/testkit"
)

var (
	benchRows = flag.Int("rows", 1_000_000, "the actions in the index of BenchmarkPage")
	epoch     = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// filled returns a transaction on an index with n actions, whose places count from 1.
func filled(t testing.TB, n int, actionAt func(i int) action.Action) *sql.Tx {
	db := testkit.Must(openDatabase(filepath.Join(t.TempDir(), "actions.db")))(t)
	t.Cleanup(func() { testkit.Check(t, db.close()) })
	const perCommit = 50_000
	for from := 0; from < n; from += perCommit {
		testkit.Check(t, transact(t.Context(), db.writer, func(tx *sql.Tx) error {
			save := testkit.Must(tx.Prepare(saveAction))(t)
			defer save.Close()
			for i := from; i < min(n, from+perCommit); i++ {
				testkit.Must(save.Exec(rowOf(int64(i+1), Listed{Action: actionAt(i)}, errorGroupOf(actionAt(i)), epoch)...))(t)
			}
			return nil
		}))
	}
	tx := testkit.Must(db.readers.Begin())(t)
	t.Cleanup(func() { testkit.Check(t, tx.Rollback()) })
	return tx
}

func combinations(kinds []string, states [][]action.State, prefixes []string, ranges [][2]*time.Time) (filters []Filter) {
	for _, kind := range kinds {
		for _, state := range states {
			for _, prefix := range prefixes {
				for _, due := range ranges {
					filters = append(filters, Filter{Kind: kind, States: state, KeyPrefix: prefix, DueFrom: due[0], DueTo: due[1]})
				}
			}
		}
	}
	return filters
}

func second(n int) *time.Time { return new(epoch.Add(time.Duration(n) * time.Second)) }

func (f Filter) admits(a action.Action) bool {
	return cmp.Or(f.Kind, a.Kind) == a.Kind && (f.States == nil || slices.Contains(f.States, a.State)) &&
		(f.Labels.Tag == "" || a.Tags.Has(f.Labels.Tag)) && cmp.Or(f.Labels.Tenant, a.Tenant) == a.Tenant && strings.HasPrefix(a.Key, f.KeyPrefix) &&
		(f.DueFrom == nil || !a.DueAt.Before(*f.DueFrom)) && (f.DueTo == nil || !a.DueAt.After(*f.DueTo))
}

func (f Filter) String() string {
	return fmt.Sprintf("kind %q, states %q, labels %q, prefix %q, from %v, to %v", f.Kind, f.States, f.Labels, f.KeyPrefix, f.DueFrom, f.DueTo)
}

func TestPagesAddUpToEveryMatchInOrder(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	letters := []string{"a", "A", "%", "_", "\x00", "'", "é", "\U0010FFFF"}
	all := make([]action.Action, 200)
	for i := range all {
		all[i] = action.Action{
			ID: fmt.Sprint(i), Kind: []string{"mail", "Mail"}[random.IntN(2)], State: action.States()[random.IntN(3)*5],
			Key:      letters[random.IntN(2)*random.IntN(len(letters))] + letters[random.IntN(len(letters))],
			IssuedAt: epoch, DueAt: *second(random.IntN(20)), Attempt: i, LastError: letters[i%len(letters)], Undoable: i%2 == 0,
			Tenant: []string{"", "a", "a\x00<"}[random.IntN(3)], Tags: action.NewTags([]string{"a", "a\x00<", "b"}[:random.IntN(4)]...),
		}
	}
	tx := filled(t, len(all), func(i int) action.Action { return all[i] })

	// A budget this small has every way of reading come into play.
	const budget = 25
	farPast, farFuture := new(epoch.AddDate(-2000, 0, 0)), new(epoch.AddDate(7000, 0, 0))
	ranges := [][2]*time.Time{{}, {second(15), nil}, {farPast, second(4)}, {second(7), second(7)}, {second(18), farFuture}}
	shortPages := 0
	several := []action.State{action.States()[5], action.StateWaiting, action.StateWaiting}
	filters := combinations([]string{"", "mail"}, [][]action.State{nil, {action.StateWaiting}}, []string{"", "a", "%", "a\x00", "b"}, ranges)
	for _, filter := range combinations([]string{"", "mail"}, [][]action.State{several}, []string{"", "a"}, ranges[:4]) {
		for _, filter.Labels = range []Labels{{}, {Tag: "a\x00<"}, {Tenant: "a"}, {Tag: "a", Tenant: "a\x00<"}, {Tenant: "b"}} {
			filters = append(filters, filter)
		}
	}
	for _, filter := range filters {
		want := slices.DeleteFunc(slices.Clone(all), func(a action.Action) bool { return !filter.admits(a) })
		slices.SortStableFunc(want, func(a, b action.Action) int {
			if filter.KeyPrefix != "" && a.Key != b.Key {
				return cmp.Compare(a.Key, b.Key)
			}
			return a.DueAt.Compare(b.DueAt)
		})
		var got []action.Action
		for filter.Limit = 13; len(got) <= len(all); {
			page := testkit.Must(testkit.Must(newSearch(filter))(t).page(tx, budget))(t)
			got = append(got, actionsOf(page.Actions)...)
			if len(page.Actions) > filter.Limit {
				t.Fatalf("%s: a page has %d actions", filter, len(page.Actions))
			}
			if filter.Cursor = page.Cursor; page.Cursor == "" {
				break
			}
			if len(page.Actions) < filter.Limit {
				shortPages++
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", filter, got, want)
		}
	}
	if shortPages == 0 {
		t.Error("no page ran out of its budget")
	}
}

func planOf(t *testing.T, tx *sql.Tx, query string, args ...any) (steps []string) {
	t.Helper()
	testkit.Check(t, eachRow(tx, "EXPLAIN QUERY PLAN "+query, args, func(rows *sql.Rows) (bool, error) {
		var id, parent, unused int
		var step string
		err := rows.Scan(&id, &parent, &unused, &step)
		steps = append(steps, step)
		return true, err
	}))
	return steps
}

// The index has no statistics, so its plans are the same at any size.
func TestEveryQuerySeeksItsRangeInAnIndex(t *testing.T) {
	t.Parallel()
	tx := filled(t, 0, nil)
	check := func(wantSeek string, maySort bool, query string, args ...any) {
		t.Helper()
		steps, seeks := planOf(t, tx, query, args...), 0
		for _, step := range steps {
			if strings.HasPrefix(step, "SEARCH") && strings.HasSuffix(step, wantSeek) {
				seeks++
			} else if strings.HasPrefix(step, "SCAN a") || strings.Contains(step, "INDEX by_") || strings.Contains(step, "TEMP B-TREE") && !maySort {
				seeks = -len(steps)
			}
		}
		if seeks <= 0 {
			t.Errorf("want only seeks of %s, not\n%s", wantSeek, strings.Join(steps, "\n"))
		}
	}
	for _, filter := range combinations([]string{"", "mail"}, [][]action.State{nil, {action.StateFailed}}, []string{"a"}, [][2]*time.Time{{}}) {
		s := testkit.Must(newSearch(filter))(t)
		seek := func(order, bounds string) string {
			if filter.Kind == "" {
				return "COVERING INDEX by_" + order + " (state=? AND " + bounds + ")"
			}
			return "COVERING INDEX by_kind_" + order + " (kind=? AND state=? AND " + bounds + ")"
		}
		args := s.arguments(maxScan)
		check(seek("due", "(due,place)>(?,?) AND due<?"), false, s.walkTimes(), args...)
		check(seek("key", "(key,due,place)>(?,?,?) AND key<?"), false, s.walkKeys(), args...)
		check(seek("due", "due>? AND due<?"), false, s.countTimes(), args...)
		check(seek("due", "due>? AND due<?"), true, s.sortTimes(), args...)
	}
	labels := Labels{Tag: "a", Tenant: "b"}
	s := testkit.Must(newSearch(Filter{Kind: "mail", Labels: labels}))(t)
	const label = " (field=? AND label=? AND state=? AND "
	check("COVERING INDEX by_label_due"+label+"(due,place)>(?,?) AND due<?)", false, s.walkTimes(), s.arguments(maxScan)...)
	check("COVERING INDEX by_label_key"+label+"(key,due,place)>(?,?,?) AND key<?)", false, s.walkKeys(), s.arguments(maxScan)...)
	check("COVERING INDEX by_label_due"+label+"due>? AND due<?)", true, s.sortTimes(), s.arguments(maxScan)...)
	series, args, err := SeriesFilter{Kind: "mail", Labels: labels}.query()
	testkit.Check(t, err)
	check("COVERING INDEX series_by_label"+label+"(key,kind)>(?,?) AND key<?)", false, series, args...)
	check("PRIMARY KEY (place=?)", true, fetchActions, "[]")
	check("by_kind_key (kind=? AND state=? AND key=?)", false, dropForgotten(), "mail", "a", "[]")
	check("by_settled (settled>? AND settled<?)", false, dropExpired, 1, 1)
	check("by_kind_due (kind=? AND state=? AND due>? AND due<?)", false, countDue, "mail", 1, 2)
	check("by_kind_retry (kind=? AND next>? AND next<?)", false, countRetries, "mail", 1, 2)
}

func FuzzCursor(f *testing.F) {
	f.Add(position{due: 1, place: 2}.cursor(false), []byte("a"), int64(0), int64(-1))
	f.Add(position{key: []byte("é")}.cursor(true)+"\n", []byte{0}, epoch.UnixNano(), int64(256))
	f.Fuzz(func(t *testing.T, text string, key []byte, due, place int64) {
		byKey := len(key) > 0
		if p, err := parseCursor(text, byKey); err == nil && p.cursor(byKey) != text {
			t.Fatalf("%q was taken for %q", text, p.cursor(byKey))
		}
		cursor := position{key: key, due: due, place: place}.cursor(byKey)
		if p, err := parseCursor(cursor, byKey); err != nil || !slices.Equal(p.key, key) || p.due != due || p.place != place {
			t.Fatalf("%q came back as %v, %v", cursor, p, err)
		}
		if _, err := parseCursor(cursor, !byKey); err == nil {
			t.Fatalf("%q was taken for a cursor of the other order", cursor)
		}
	})
}

// BenchmarkPage reads the largest page, first and following, for every combination of
// filters that match many, few and none. It reports the slowest of those pages.
func BenchmarkPage(b *testing.B) {
	n := *benchRows
	random := rand.New(rand.NewPCG(1, 2))
	tx := filled(b, n, func(i int) action.Action {
		a := action.Action{ID: fmt.Sprintf("%036d", i), Kind: "expire", State: action.StateWaiting, IssuedAt: epoch}
		// The first half falls due at one instant and the rest later, so that a prefix and a range can both be wide and share nothing.
		a.Key, a.DueAt = fmt.Sprintf("launch-%d", random.IntN(n)), epoch
		if i >= n/2 {
			a.Key, a.DueAt = fmt.Sprintf("order-%d", random.IntN(n)), *second(1 + random.IntN(n/2))
		}
		if i%5 == 0 {
			a.State = action.States()[random.IntN(len(action.States()))]
		}
		if i%997 == 0 {
			a.Kind = "rare"
		}
		return a
	})
	ranges := [][2]*time.Time{{}, {second(1), nil}, {nil, second(0)}, {second(1), second(maxScan * 9 / 10)}, {second(n), nil}}
	filters := combinations([]string{"", "expire", "rare"}, [][]action.State{nil, {action.StateWaiting}, {action.StateFailed}},
		[]string{"", "launch-", "order-", "order-123", "none"}, ranges)

	var slowest, total time.Duration
	var slowestFilter Filter
	pages := 0
	for b.Loop() {
		for _, filter := range filters {
			filter.Limit = 1000
			for range 3 {
				began := time.Now()
				page := testkit.Must(testkit.Must(newSearch(filter))(b).page(tx, maxScan))(b)
				took := time.Since(began)
				if pages, total = pages+1, total+took; took > slowest {
					slowest, slowestFilter = took, filter
				}
				if filter.Cursor = page.Cursor; page.Cursor == "" {
					break
				}
			}
		}
	}
	b.ReportMetric(slowest.Seconds()*1000, "ms/slowest-page")
	b.ReportMetric(total.Seconds()*1000/float64(pages), "ms/page")
	b.Logf("%d actions, %d filters; the slowest: %s", n, len(filters), slowestFilter)
}
