package server

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
)

func TestErrorsAreGroupedAndEachGroupCanBeListed(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	r.handleFailing("mine")
	r.handleFailing("theirs")
	fail := func(kind, key, tag, text string) {
		okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", fmt.Sprintf(`{"kind":%q,"key":%q,"after":"1m","tags":[%q],"payload":%q}`, kind, key, tag, text))
	}
	fail("mine", "ann", "a", "send to ann: timeout after 1.5s at 10.0.0.1:25")
	fail("mine", "e", "a", "send to e: timeout after 30s at 10.0.0.22:587")
	fail("mine", "order-7", "b", "send to order-7: timeout after 2s at 10.0.0.3:25")
	fail("mine", "bob", "a", "no such mailbox")
	fail("theirs", "ann", "a", "no such mailbox")
	r.Advance(time.Minute)

	counts := func(token, query string) string {
		var counts []int
		for _, group := range okAs[wire.ErrorGroups](r, token, "/v1/errors?"+query, "").Groups {
			page := okAs[wire.Page](r, token, "/v1/actions?error="+group.ID+"&"+query, "")
			equal(t, "actions listed for "+query, len(page.Actions), group.Count)
			equal(t, "failed", group.States[action.StateFailed], group.Count)
			equal(t, "the sample is a whole error", hasError(page, group), true)
			counts = append(counts, group.Count)
		}
		return fmt.Sprint(counts)
	}
	for query, want := range map[string]string{
		"": "[3 1 1]", "kind=theirs": "[1]", "tag=a": "[2 1 1]", "tag=a&kind=mine": "[2 1]", "key_prefix=an": "[1 1]",
		"tag=b&key_prefix=order": "[1]", "state=retrying": "[]",
	} {
		equal(t, query, counts("read", query), want)
	}
	equal(t, "a limited token", counts("limited", ""), "[3 1]")
	equal(t, "a limited token by tag", counts("limited", "tag=a"), "[2 1]")
	theirs := okAs[wire.ErrorGroups](r, "read", "/v1/errors?kind=theirs", "").Groups[0]
	equal(t, "another kind's group", len(okAs[wire.Page](r, "limited", "/v1/actions?error="+theirs.ID, "").Actions), 0)
	r.refused(r.as("read", "/v1/actions?error=timeout", ""), http.StatusBadRequest, "error", "/v1/errors")
}

func hasError(page wire.Page, group wire.ErrorGroup) bool {
	for _, a := range page.Actions {
		if a.Kind == group.Kind && a.LastError == group.Error {
			return true
		}
	}
	return false
}

func TestAKeyIsFoundByWhateverItHasOnRecord(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	do := func(path, kind, fields string) {
		okAs[struct{}](r, "admin", path, fmt.Sprintf(`{"kind":%q,"key":"k"%s}`, kind, fields))
	}
	found := func(token, query string) string {
		return fmt.Sprint(okAs[wire.FoundKeys](r, token, "/v1/keys?"+query, "").Keys)
	}
	do("/v1/cancel", "mine", `,"seal":true`)
	do("/v1/cancel", "ours", "")
	do("/v1/schedule", "theirs", `,"after":"400d"`)
	do("/v1/skip", "skips", fmt.Sprintf(`,"at":%q`, r.Now().Add(100*day).Format(time.RFC3339)))
	equal(t, "all", found("read", "key=k"), "[{mine k} {ours k} {skips k} {theirs k}]")
	equal(t, "one kind", found("read", "key=k&kind=ours"), "[{ours k}]")
	equal(t, "a limited token", found("limited", "key=k"), "[{mine k} {ours k}]")
	equal(t, "another key", found("read", "key=K"), "[]")
	do("/v1/erase", "mine", "")
	equal(t, "after an erase", found("read", "key=k"), "[{ours k} {skips k} {theirs k}]")
	r.Advance(99 * day)
	equal(t, "after the retention", found("read", "key=k"), "[{skips k} {theirs k}]")
	r.refused(r.as("read", "/v1/keys", ""), http.StatusBadRequest, "key", "")
}

func TestListAndTimelineSayWhatIsSuperseded(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	r.handleFailing("price")
	marks := func(actions []wire.Action) (marks []bool) {
		for _, a := range actions {
			marks = append(marks, a.Superseded)
		}
		return marks
	}
	for _, want := range []string{"[false]", "[true false]"} {
		r.schedule("price", "k", time.Minute, "1")
		r.Advance(time.Minute)
		equal(t, "the list", fmt.Sprint(marks(get[wire.Page](r, "/v1/actions").Actions)), want)
		equal(t, "the timeline", fmt.Sprint(marks(r.timeline("price", "k").Actions)), want)
	}
}
