package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/unless/unless/internal/wire"
)

func TestAFinishLeavesAnOutputThatOnlyTheTimelineShows(t *testing.T) {
	r := newPulled(t)
	r.due("a")
	j := r.claim(1)[0]
	finish := func(fields string) answer {
		return r.do(http.MethodPost, "/v1/finish", `{"token":"`+j.Token+`",`+fields+`}`)
	}
	r.refused(finish(`"result":"error","output":1`), http.StatusBadRequest, "output", "only for the result success")
	r.refused(finish(success+`,"output":"`+strings.Repeat("x", 16<<10)+`"`), http.StatusBadRequest, "output", "16 KiB")
	r.refused(finish(success+`,"output":"\ud800"`), http.StatusBadRequest, "output", "surrogate")
	equal(t, "the job after the refusals", r.beat(j), "running")

	const output = `{"id":12345678901234567890.10,"s":"<\u00e9>"}`
	finished := decoded[wire.FinishResult](r, finish(success+`,"output":`+output), http.StatusOK)
	equal(t, "the output in the finish's answer", string(finished.Action.Output), "")
	equal(t, "a repeat with another output", r.finish(j, success+`,"output":2`), "recorded completed")
	equal(t, "the output", string(r.timeline("job", "a").Actions[0].Output), output)

	r.due("b")
	equal(t, "null is no output", r.finish(r.claim(1)[0], `"result":"permanent","output":null`), "recorded failed")
}
