package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/backupfile"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/broker/snapshot"
	"github.com/unless/unless/internal/health"
	"github.com/unless/unless/internal/input"
)

const (
	// metaRestoredFrom has the id of the backup from which a log was made.
	metaRestoredFrom = "unless.restored_from"

	// stepPatience bounds each step of a restore that does not grow with the backup.
	stepPatience = time.Minute
	rollCalls    = 4
)

var (
	// ErrHasData refuses a restore into a namespace that has been used.
	ErrHasData = errors.New("the namespace already has other data")
	errInUse   = errors.New("another process is running in the namespace; stop it, or give it the backup too")
)

// Destination is a namespace that a backup is to be restored into. It need not exist.
type Destination struct {
	ns    *Namespace
	asked Settings
}

// NewDestination checks the broker as [Open] does, but makes nothing.
func NewDestination(
	ctx context.Context, js jetstream.JetStream, name string, asked Settings, logger *slog.Logger,
) (*Destination, error) {
	if err := cmp.Or(input.ValidateName("namespace", name), asked.validate()); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	s := &Namespace{handles: Handles{JS: js, Conn: js.Conn()}, Logger: logger, Health: health.New(logger), Name: name}
	if err := s.checkServer(ctx); err != nil {
		return nil, err
	}
	return &Destination{ns: s, asked: asked}, s.checkPermissions(ctx)
}

// Restored returns the id of the backup whose restore has finished here, or "".
func (d *Destination) Restored(ctx context.Context) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	// A log whose restore was interrupted may never answer, so the claim is read before it as well as after.
	if claim, err := d.ns.readClaim(ctx); err != nil || claim.Begun {
		return "", err
	}
	first, err := d.ns.find(ctx, d.ns.logName(0))
	if first == nil {
		return "", err
	}
	if claim, err := d.ns.readClaim(ctx); err != nil || claim.Begun {
		return "", err
	}
	return first.CachedInfo().Config.Metadata[metaRestoredFrom], nil
}

// Check refuses a backup that does not fit this program or the settings that were asked for.
func (d *Destination) Check(manifest backupfile.Manifest) error {
	stored, err := storedSettings(jetstream.StreamConfig{Name: "LOG_0", Metadata: manifest.Settings})
	switch {
	case err != nil:
		return err
	case manifest.ID == "" || stored.Shards != len(manifest.Shards):
		return fmt.Errorf("%w: its manifest is not consistent", backupfile.ErrDamaged)
	case manifest.Namespace != d.ns.Name:
		return fmt.Errorf("it is a backup of the namespace %q, not of %q, and a restore keeps the name; "+
			"use that name, as with --namespace", manifest.Namespace, d.ns.Name)
	}
	return agree("shards", d.asked.Shards, stored.Shards)
}

// TryRestore calls fill unless another process is restoring, and reports whether the backup is then restored.
// Fill checks the file, and calls Clear, Upload for each shard that lacks a log, and Complete.
func (d *Destination) TryRestore(
	ctx context.Context, manifest backupfile.Manifest, fill func(context.Context, *Restore) error,
) (done bool, err error) {
	r := &Restore{Destination: d, manifest: manifest}
	if err := r.takeClaim(ctx); err != nil || r.claim == nil {
		return false, err
	}
	claimed, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() { end(r.claim.keepRenewing(claimed)) })
	err = r.fillUnlessRestored(claimed, fill)
	if err != nil && claimed.Err() != nil {
		err = context.Cause(claimed)
	}
	end(nil)
	renewing.Wait()

	if err == nil || !r.claim.hasBegun() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepPatience)
		defer cancel()
		err = cmp.Or(err, r.claim.deleteStream(ctx, d.ns.StreamName("RESTORE")))
	}
	if errors.Is(err, ErrClaimLost) {
		return false, nil
	}
	return err == nil, err
}

// Restore is a restore whose claim this process holds.
type Restore struct {
	*Destination
	manifest backupfile.Manifest
	replicas int
	claim    *claim
}

func (r *Restore) takeClaim(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	r.replicas = cmp.Or(r.asked.Replicas, 1)
	if r.asked.Replicas == 0 && r.ns.mayBeClustered() {
		r.replicas = clusterReplicas
	}
	r.claim, err = r.ns.takeClaim(ctx, r.replicas)
	// A lone leaf node gives a cluster's name too.
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if refused && refusal.ErrorCode == codeNotClustered && r.asked.Replicas == 0 {
		r.replicas = 1
		r.claim, err = r.ns.takeClaim(ctx, r.replicas)
	}
	return err
}

// fillUnlessRestored is for a claim that was taken just after another process finished.
func (r *Restore) fillUnlessRestored(ctx context.Context, fill func(context.Context, *Restore) error) error {
	id, err := r.Restored(ctx)
	if err != nil || id == r.manifest.ID {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	if err := r.ns.CheckMaySnapshot(brief); err != nil {
		return err
	}
	err = fill(ctx, r)
	if errors.Is(err, ErrHasData) {
		// A node of a cluster may at first have denied the log that says where the data is from.
		if id, _ := r.Restored(ctx); id == r.manifest.ID {
			return nil
		}
	}
	return err
}

// streams lists the namespace's streams, apart from the claim's.
func (r *Restore) streams(ctx context.Context) (logs, others []string, err error) {
	names, err := retry.Get(ctx, func(ctx context.Context) ([]string, error) {
		var names []string
		listing := r.ns.handles.JS.StreamNames(ctx)
		for name := range listing.Name() {
			names = append(names, name)
		}
		return names, listing.Err()
	})
	for shard := range maxShards {
		logs = append(logs, r.ns.logName(shard))
	}
	for _, part := range []string{"TIMERS", "DUE", "LABELS", "READY"} {
		others = append(others, r.ns.StreamName(part))
	}
	for _, part := range []string{"CHECKPOINTS", "CONTROL", "GROUPS"} {
		others = append(others, "KV_"+r.ns.StreamName(part))
	}
	absent := func(name string) bool { return !slices.Contains(names, name) }
	return slices.DeleteFunc(logs, absent), slices.DeleteFunc(others, absent), err
}

// CheckUnused refuses a namespace that has data or a running process. What an interrupted restore has left is no data.
func (r *Restore) CheckUnused(ctx context.Context) error {
	if r.claim.hasBegun() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	logs, _, err := r.streams(ctx)
	if err != nil || len(logs) == 0 {
		return err
	}
	if err := r.checkEmpty(ctx, logs); err != nil {
		return err
	}
	var answered atomic.Bool
	stop, err := r.ns.OnNudge(nudgePresent, func([]byte) { answered.Store(true) })
	if err != nil {
		return err
	}
	defer stop()
	for range rollCalls {
		r.ns.Nudge(NudgeRollCall, nil)
		if err := retry.Pause(ctx, answerWait); err != nil {
			return err
		}
		if answered.Load() {
			return errInUse
		}
	}
	return nil
}

func (r *Restore) checkEmpty(ctx context.Context, logs []string) error {
	for _, name := range logs {
		log, err := r.ns.findLed(ctx, name)
		if err != nil {
			return fmt.Errorf("stream %s: %w", name, err)
		}
		if log.State.LastSeq > 0 {
			return ErrHasData
		}
	}
	pauses, err := r.ns.readKeys(ctx, "CONTROL", PauseKey(">"))
	if len(pauses) > 0 {
		return fmt.Errorf("%w: the pause of a kind", ErrHasData)
	}
	return err
}

func (s *Namespace) findLed(ctx context.Context, name string) (*jetstream.StreamInfo, error) {
	return retry.Get(ctx, func(ctx context.Context) (*jetstream.StreamInfo, error) {
		stream, err := s.handles.JS.Stream(ctx, name)
		if err != nil {
			return nil, err
		}
		return stream.CachedInfo(), checkLed(stream.CachedInfo())
	})
}

// Clear removes all of the namespace but the logs that an earlier try has finished, and says which those are.
func (r *Restore) Clear(ctx context.Context) (whole map[int]bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience+maxShards*retry.Patience)
	defer cancel()
	logs, others, err := r.streams(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.begin(ctx, logs); err != nil {
		return nil, err
	}
	whole = map[int]bool{}
	for shard := range r.manifest.Shards {
		at := slices.Index(logs, r.ns.logName(shard))
		if at >= 0 && r.isWhole(ctx, shard) {
			whole[shard] = true
			logs = slices.Delete(logs, at, at+1)
		}
	}
	for _, name := range slices.Concat(others, logs) {
		if err := r.claim.deleteStream(ctx, name); err != nil {
			return nil, err
		}
	}
	return whole, nil
}

// begin closes the logs before it looks at them a last time, since a process that only gives commands answers no roll call.
func (r *Restore) begin(ctx context.Context, logs []string) error {
	if r.claim.hasBegun() {
		return nil
	}
	setClosed := func(closed bool) (err error) {
		for _, name := range logs {
			err = cmp.Or(err, r.ns.setClosed(ctx, name, closed))
		}
		return err
	}
	if err := r.checkEmpty(ctx, logs); err != nil {
		return err
	}
	if err := cmp.Or(setClosed(true), r.checkEmpty(ctx, logs)); err != nil {
		return errors.Join(err, setClosed(false))
	}
	return r.claim.begin(ctx)
}

// isWhole takes a log that gives no answer for one whose restore was interrupted.
func (r *Restore) isWhole(ctx context.Context, shard int) bool {
	ctx, cancel := context.WithTimeout(ctx, retry.Patience)
	defer cancel()
	log, err := r.ns.findLed(ctx, r.ns.logName(shard))
	return err == nil && r.matches(shard, log)
}

func (r *Restore) matches(shard int, log *jetstream.StreamInfo) bool {
	extent := r.manifest.Shards[shard]
	return log.Config.Metadata[metaRestoredFrom] == r.manifest.ID && log.Config.Replicas == r.replicas &&
		log.State.LastSeq == extent.Last && extent.Admits(log.State.Msgs)
}

// logConfig is that of a new namespace on this broker, with the backup's settings.
func (r *Restore) logConfig(shard int) jetstream.StreamConfig {
	config := r.ns.logConfig(shard, Settings{Replicas: r.replicas})
	config.Metadata = map[string]string{}
	if shard == 0 {
		maps.Copy(config.Metadata, r.manifest.Settings)
	}
	config.Metadata[metaRestoredFrom] = r.manifest.ID
	return config
}

// Upload begins to make a shard's log. It listens on no timeline's subject until the restore is complete.
func (r *Restore) Upload(ctx context.Context, shard int) (*snapshot.Upload, error) {
	config := r.logConfig(shard)
	config.Subjects = []string{r.ns.Subject("restoring", config.Name)}
	return r.ns.snapshots().Upload(ctx, config, r.manifest.Shards[shard])
}

// Complete waits for the logs' copies, stores the keys, and lets the logs take writes.
func (r *Restore) Complete(ctx context.Context, control map[string][]byte) error {
	for shard := range r.manifest.Shards {
		if err := r.awaitCopies(ctx, shard); err != nil {
			return err
		}
	}
	if r.ns.SyncDelay() == IntervalSyncDelay {
		// A power cut must not keep the end of the restore and lose a part of a log.
		if err := retry.Pause(ctx, IntervalSyncDelay); err != nil {
			return err
		}
	}
	if err := cmp.Or(r.storeKeys(ctx, "CONTROL", control), r.storeKeys(ctx, "GROUPS", r.manifest.Groups)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	for shard := range r.manifest.Shards {
		err := retry.Do(ctx, func(ctx context.Context) error {
			_, err := r.ns.handles.JS.UpdateStream(ctx, r.logConfig(shard))
			return err
		})
		if err != nil {
			return fmt.Errorf("stream %s: %w", r.ns.logName(shard), err)
		}
	}
	return nil
}

// awaitCopies returns once most of a log's copies have caught up, and so has each that can be reached.
func (r *Restore) awaitCopies(ctx context.Context, shard int) error {
	for told := time.Now(); ; {
		brief, cancel := context.WithTimeout(ctx, stepPatience)
		log, err := r.ns.findLed(brief, r.ns.logName(shard))
		cancel()
		switch {
		case err != nil:
			return fmt.Errorf("stream %s: %w", r.ns.logName(shard), err)
		case !r.matches(shard, log):
			return fmt.Errorf("stream %s is not as it was restored", log.Config.Name)
		case copiesCaughtUp(log):
			return nil
		case time.Since(told) > stepPatience:
			told = time.Now()
			r.ns.Logger.InfoContext(ctx, "waiting for the other copies of a restored shard", "shard", shard)
		}
		if err := retry.Pause(ctx, claimPoll); err != nil {
			return err
		}
	}
}

func copiesCaughtUp(log *jetstream.StreamInfo) bool {
	current := 1
	if log.Cluster != nil {
		for _, replica := range log.Cluster.Replicas {
			switch {
			case replica.Current && replica.Lag == 0:
				current++
			case !replica.Offline && replica.Active < DeposedLeaderLasts:
				return false
			}
		}
	}
	return current > log.Config.Replicas/2
}

func (r *Restore) storeKeys(ctx context.Context, part string, values map[string][]byte) error {
	if len(values) == 0 {
		return nil
	}
	config := jetstream.KeyValueConfig{Bucket: r.ns.StreamName(part), Replicas: r.replicas}
	bucket, err := patiently(ctx, func(ctx context.Context) (jetstream.KeyValue, error) {
		return r.ns.handles.JS.CreateOrUpdateKeyValue(ctx, config)
	})
	for key, value := range values {
		if err == nil {
			_, err = patiently(ctx, func(ctx context.Context) (uint64, error) { return bucket.Put(ctx, key, value) })
		}
	}
	if err != nil {
		return fmt.Errorf("bucket %s: %w", config.Bucket, err)
	}
	return nil
}

// patiently is [retry.Get] for a context that has no deadline.
func patiently[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, stepPatience)
	defer cancel()
	return retry.Get(ctx, request)
}
