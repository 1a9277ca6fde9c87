package operation_test

import (
	"testing"
	"time"

	"github.com/unless/unless/internal/labels/operation"
)

// retire tries to retire the operations, given where each shard ends and how far its timekeeper has come.
func (o *operations) retire(ends, applied []uint64) {
	o.t.Helper()
	o.do(operation.Retire{Horizon: o.now.Add(-retention), Retention: retention, Ends: ends, Applied: applied})
}

func TestAnOperationStaysInForceForAWhileAfterItExpires(t *testing.T) {
	o := newOperations(t)
	id := o.complete(o.cancelAll(0))

	o.now = epoch.Add(retention)
	o.expect("expired at the end of the retention", operation.Expired(o.get(id), o.now.Add(-retention)), false)

	o.now = o.now.Add(time.Second)
	o.retire([]uint64{5}, []uint64{5})
	o.expect("expired after the retention", operation.Expired(o.get(id), o.now.Add(-retention)), true)

	o.now = o.get(id).WakeAt
	o.retire([]uint64{5}, []uint64{5})
	o.expect("operations", len(o.timeline.Operations), 0)
}

func TestAnUnfinishedOperationIsNeverRetired(t *testing.T) {
	o := newOperations(t)
	id := o.begin(o.cancelAll(0))
	o.now = epoch.Add(10 * retention)
	o.retire([]uint64{5}, []uint64{5})
	o.expect("expired", operation.Expired(o.get(id), o.now.Add(-retention)), false)
}

func TestARetirementWaitsForEveryTimekeeperButNotForLaterRecords(t *testing.T) {
	o := newOperations(t)
	id := o.complete(o.cancelAll(0))

	o.now = o.get(id).WakeAt
	o.retire([]uint64{5, 9}, []uint64{5, 8})
	o.expect("the next try waits", o.get(id).WakeAt.After(o.now), true)

	o.now = o.get(id).WakeAt
	o.retire([]uint64{50, 90}, []uint64{5, 9})
	o.expect("operations", len(o.timeline.Operations), 0)
}

func TestARetirementDoesNotWaitForRecordsThatARestoreTookAway(t *testing.T) {
	o := newOperations(t)
	id := o.complete(o.cancelAll(0))
	o.now = o.get(id).WakeAt
	o.retire([]uint64{90}, []uint64{3})

	o.now = o.get(id).WakeAt
	o.retire([]uint64{4}, []uint64{4})
	o.expect("operations", len(o.timeline.Operations), 0)
}

func TestARetentionThatWasRaisedPutsOffARetirement(t *testing.T) {
	o := newOperations(t)
	id := o.complete(o.cancelAll(0))
	o.now = o.get(id).WakeAt

	const raised = 2 * retention
	o.do(operation.Retire{Horizon: o.now.Add(-raised), Retention: raised})
	o.expect("the next try is after the new retention", o.get(id).WakeAt.After(epoch.Add(raised)), true)
}

func TestARepeatOfAnExpiredOperationBeginsBesideIt(t *testing.T) {
	o := newOperations(t)
	id := o.complete(o.cancelAll(0))
	o.now = epoch.Add(retention + time.Second)

	o.expect("the repeat's id", o.begin(o.cancelAll(0)), id)
	o.expect("the repeat is done", o.get(id).Done(), false)
	o.expect("operations", len(o.timeline.Operations), 2)
}
