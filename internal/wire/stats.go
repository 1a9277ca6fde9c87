package wire

import (
	"time"

	"github.com/unless/unless/action"
)

// Stats answers GET /v1/stats.
type Stats struct {
	Now time.Time `json:"now"`
	// CatchingUp says that the stats lag behind the log, as they do after a start.
	CatchingUp bool        `json:"catching_up"`
	Kinds      []KindStats `json:"kinds"`
	// Storage is nil if the broker did not answer in time.
	Storage *Storage `json:"storage,omitempty"`
	// Cluster is nil on a single broker, and whenever Storage is.
	Cluster *Cluster `json:"cluster,omitempty"`
	// Sources has those that this server reads, and the kinds that have set a posted event aside.
	Sources []SourceStats `json:"sources,omitempty"`
	// Subscriptions has those of this server. It is nil if the broker did not answer in time.
	Subscriptions []SubscriptionStats `json:"subscriptions,omitempty"`
	// Outbox is nil if this server relays none.
	Outbox *OutboxStats `json:"outbox,omitempty"`
	// Caller is nil for one who may do everything.
	Caller *Caller `json:"caller,omitempty"`
	// Troubles has what is wrong with the namespace, the gravest first.
	Troubles []Trouble `json:"troubles"`
}

// Trouble is one thing that is wrong. Cause is a cause of the gauge unless.trouble, storage_nearly_full, or unhealthy for a token that is limited to kinds.
type Trouble struct {
	Cause string `json:"cause"`
	// Detail says what is wrong and what to do.
	Detail string `json:"detail"`
}

// History answers GET /v1/stats/history?kind=. It has the last 60 minutes, oldest first. The last is still under way.
type History struct {
	Minutes []Minute `json:"minutes"`
	// CatchingUp says that the figures lag behind the log.
	CatchingUp bool `json:"catching_up,omitempty"`
}

// Minute counts the attempts that ended in the minute that begins at At.
type Minute struct {
	At        time.Time `json:"at"`
	Completed int       `json:"completed"`
	Failed    int       `json:"failed"`
	// Backlog is the largest at any full second of the minute. It is nil if the server was not watching then.
	Backlog *int `json:"backlog"`
}

// Storage says how much the namespace keeps on the broker, and for how long.
type Storage struct {
	// UsedBytes counts against LimitBytes, which is nil if there is no limit.
	UsedBytes  int64  `json:"used_bytes"`
	LimitBytes *int64 `json:"limit_bytes"`
	// OldestRecordAge is nil if the log has no record of any key.
	OldestRecordAge *Duration `json:"oldest_record_age"`
}

// Cluster says how the copies of the log stand.
type Cluster struct {
	// Summary is a sentence that says whether every shard has all its copies.
	Summary string        `json:"summary"`
	Nodes   []Node        `json:"nodes"`
	Shards  []ShardCopies `json:"shards"`
}

// Node is a server of the cluster that keeps a copy of any shard.
type Node struct {
	Name string `json:"name"`
	// State is current, behind or unreachable.
	State string `json:"state"`
	// Leads counts the shards that it leads.
	Leads int `json:"leads"`
}

// ShardCopies counts the copies that a shard is set to keep, and those of them that are current.
type ShardCopies struct {
	Copies  int `json:"copies"`
	Current int `json:"current"`
}

// KindStats has the stats of one kind.
type KindStats struct {
	Kind   string `json:"kind"`
	Paused bool   `json:"paused"`
	// Handled says whether any process handles the kind. It is nil if that is not known.
	Handled *bool `json:"handled,omitempty"`
	// Status is the first that fits of those that projections.Status lists.
	Status string `json:"status"`
	// Attention has what is wrong with the kind, the gravest first.
	Attention []Concern `json:"attention,omitempty"`
	// Counts has every state, also those with no action.
	Counts map[action.State]int `json:"counts"`
	// Backlog counts the overdue actions, and BacklogAge is how overdue the oldest is.
	Backlog    int      `json:"backlog"`
	BacklogAge Duration `json:"backlog_age"`
	// Blocked counts the part of the backlog that waits behind another action of its key.
	Blocked int `json:"blocked"`
	// The rates are for a second: attempts that start, fall due, succeed and fail.
	DrainRate      float64 `json:"drain_rate"`
	ArrivalRate    float64 `json:"arrival_rate"`
	CompletionRate float64 `json:"completion_rate"`
	FailureRate    float64 `json:"failure_rate"`
	// TimeToDrain is 0 if there is no backlog, and nil if there is one whose end is not in sight.
	TimeToDrain *Duration `json:"time_to_drain"`
	// DueNext counts waiting and retrying actions by the time left, and Lateness first starts by their delay.
	DueNext  []Bucket `json:"due_next"`
	Lateness []Bucket `json:"lateness"`
	// Snoozed is nil if no action is snoozing.
	Snoozed *Snoozed `json:"snoozed,omitempty"`
	// Tenants has the ten tenants with the largest backlogs, largest first.
	Tenants []TenantStats `json:"tenants,omitempty"`
}

// TenantStats is one tenant's part of a kind's backlog.
type TenantStats struct {
	Tenant     string   `json:"tenant"`
	Backlog    int      `json:"backlog"`
	BacklogAge Duration `json:"backlog_age"`
}

// Snoozed counts a kind's actions that keep snoozing. The other fields are of the one that began first.
type Snoozed struct {
	Count int       `json:"count"`
	Key   string    `json:"key"`
	Since time.Time `json:"since"`
	Cause string    `json:"cause,omitempty"`
}

// Bucket counts what lies beyond the previous bucket and within UpTo. The last has no UpTo.
type Bucket struct {
	UpTo  *Duration `json:"up_to"`
	Count int       `json:"count"`
}
