package server

import (
	"net/http"
	"strings"
	"testing"

	"github.com/unless/unless/internal/wire"
)

func TestAnAdminCanReadAKeysRawRecords(t *testing.T) {
	t.Parallel()
	r := accessRig(t, atRoot)
	okAs[wire.ScheduleResult](r, "admin", "/v1/schedule", `{"kind":"mine","key":"a","after":"1h","payload":12345}`)
	okAs[wire.CancelResult](r, "admin", "/v1/cancel", `{"kind":"mine","key":"a"}`)

	const path = "/v1/timeline?kind=mine&key=a&raw=true"
	records := okAs[wire.Timeline](r, "admin", path, "").Records
	if len(records) != 2 {
		t.Fatalf("there are %d records", len(records))
	}
	equal(t, "the size of the payload", records[0].DataBytes, 5)
	equal(t, "whether the second has the stored state", strings.Contains(string(records[1].Document), `"payload_seq"`), true)
	equal(t, "the status for a reader", r.as("read", path, "").status, http.StatusForbidden)
}
