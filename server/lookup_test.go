package server

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/wire"
)

func TestALookupSumsUpEachKey(t *testing.T) {
	t.Parallel()
	keyless := newRig(t, Config{}, atRoot)
	r := keyless.withKey()
	waiting := r.schedule("remind", "waits", time.Hour, `{"n": 1}`)
	r.schedule("remind", "gone", time.Hour, "2")
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"remind","key":"gone"}`)
	post[wire.CancelResult](r, "/v1/cancel", `{"kind":"remind","key":"waits","id":"another"}`)

	const request = `{"kind":"remind","keys":["unknown","waits","gone"]}`
	keys := post[wire.LookupResult](r, "/v1/lookup", request).Keys
	equal(t, "actions of an unknown key", len(keys[0].Actions), 0)
	equal(t, "the id", keys[1].Actions[0].ID, waiting.ID)
	equal(t, "the hash", keys[1].Actions[0].PayloadSHA256, wire.PayloadSHA256([]byte(`{"n": 1}`)))
	equal(t, "a cancel of one id counts", !keys[1].CancelledAt.IsZero(), false)
	equal(t, "a cancel of the key counts", !keys[2].CancelledAt.IsZero(), true)
	equal(t, "the state", keys[2].Actions[0].State, action.StateCancelled)

	keys = post[wire.LookupResult](keyless, "/v1/lookup", request).Keys
	equal(t, "the hash with no key", keys[1].Actions[0].PayloadSHA256, "")

	many := `{"kind":"remind","keys":[` + strings.Repeat(`"k",`, wire.MaxLookupKeys) + `"k"]}`
	r.refused(r.do(http.MethodPost, "/v1/lookup", many), http.StatusBadRequest, "keys", "limit is 100")
	r.refused(r.do(http.MethodPost, "/v1/lookup", `{"kind":"remind","keys":[""]}`), http.StatusBadRequest, "key", "")
}
