package due

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/unless/unless/action"
	"github.com/unless/unless/internal/backoff"
	"github.com/unless/unless/internal/broker"
	"github.com/unless/unless/internal/broker/retry"
	"github.com/unless/unless/internal/timers/hint"
)

// surveyPatience is the longest wait for one answer to a survey.
const surveyPatience = 30 * time.Second

// Message has hints of one tenant and priority, or else a time that the tenant must wait for.
type Message struct {
	Seq      uint64
	Queue    string
	Tenant   hint.Tenant
	Priority action.Priority
	// IsBusy says that a handler has asked for the wait, and not the tenant's rate. The time 0 then ends it.
	IsWait, IsBusy bool
	body           []byte
}

// Hints decodes the message, for a namespace with this many shards.
func (m Message) Hints(shards int) ([]hint.Hint, error) {
	hints, err := hint.Decode(m.body, shards)
	cause := hint.CauseOfQueue(m.Queue)
	for i := range hints {
		hints[i].Tenant = m.Tenant
		hints[i].Priority = m.Priority
		hints[i].Cause = cause
	}
	return hints, err
}

// Until is the end of a wait in Unix nanoseconds. A wait that cannot be read is over.
func (m Message) Until() int64 {
	until, _ := strconv.ParseInt(string(m.body), 10, 64)
	return until
}

func (s Stream) parse(subject string, seq uint64, body []byte) Message {
	queue, rest, _ := strings.Cut(strings.TrimPrefix(subject, s.Namespace.Subject("due", "")), ".")
	tenant, suffix, _ := strings.Cut(rest, ".")
	if tenant == busyToken {
		return Message{Seq: seq, Queue: queue, Tenant: hint.ParseTenant(suffix), IsWait: true, IsBusy: true, body: body}
	}
	return Message{
		Seq: seq, Queue: queue, Tenant: hint.ParseTenant(tenant), Priority: hint.ParsePriority(suffix),
		IsWait: suffix == waitToken, body: body,
	}
}

// Level names the hints of one priority in a queue.
type Level struct {
	Queue    string
	Priority action.Priority
}

// Survey is what the stream held at one moment.
type Survey struct {
	// End is its last sequence.
	End uint64
	// Backlogs counts the messages with hints in each level that has any. It may also count some that came just after End.
	Backlogs map[Level]uint64
	HasWaits bool
}

// Survey reads no message, so a long backlog does not make it slow.
func (s Stream) Survey(ctx context.Context) (Survey, error) {
	info, err := s.listSubjects(ctx)
	if err != nil {
		return Survey{}, fmt.Errorf("inspect DUE: %w", err)
	}
	survey := Survey{End: info.State.LastSeq, Backlogs: map[Level]uint64{}}
	for subject, messages := range info.State.Subjects {
		m := s.parse(subject, 0, nil)
		if m.IsWait {
			survey.HasWaits = true
		} else {
			survey.Backlogs[Level{m.Queue, m.Priority}] += messages
		}
	}
	return survey, nil
}

// listSubjects asks again soon, since a cluster does not answer while the stream is between leaders.
// Each try waits longer than the last, since the list of very many tenants takes a while.
func (s Stream) listSubjects(ctx context.Context) (*jetstream.StreamInfo, error) {
	for tries := 0; ; tries++ {
		patience := backoff.Doubled(retry.Patience, surveyPatience, tries)
		asking, cancel := context.WithTimeout(ctx, patience)
		info, err := s.Due.Info(asking, jetstream.WithSubjectFilter(">"))
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || patience == surveyPatience {
			return info, err
		}
	}
}

// Follow calls each for every message after seq, in order. It returns when the context ends, or at the first doubt.
func (s Stream) Follow(ctx context.Context, seq uint64, each func(Message) error) error {
	return s.Namespace.FollowDue(ctx, seq, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) error {
		return each(s.parse(msg.Subject(), meta.Sequence.Stream, msg.Data()))
	})
}

// HasAfter reports whether the stream has any message after seq.
func (s Stream) HasAfter(ctx context.Context, seq uint64) (bool, error) {
	msg, err := broker.Next(ctx, s.Due, ">", seq+1)
	return msg != nil, err
}

// Page says which messages to read.
type Page struct {
	Filter Filter
	From   uint64
	// It ends with the message that reaches either bound.
	Messages, Bytes int
}

// Read returns the start of a page, and leaves out no message before the last that it returns.
// Unless the page is of one message, a replica that lags may answer, so a short or empty result does not show that there are no more.
func (s Stream) Read(ctx context.Context, page Page) ([]Message, error) {
	read := s.readBatch
	if page.Messages == 1 {
		read = s.readOne // For a batch, the broker first counts all that match.
	}
	messages, err := retry.Get(ctx, func(ctx context.Context) ([]Message, error) { return read(ctx, page) })
	if err != nil {
		return nil, fmt.Errorf("read DUE: %w", err)
	}
	return messages, nil
}

func (s Stream) readOne(ctx context.Context, page Page) ([]Message, error) {
	msg, err := broker.Next(ctx, s.Due, string(page.Filter), page.From)
	if msg == nil {
		return nil, err
	}
	return []Message{s.parse(msg.Subject, msg.Sequence, msg.Data)}, nil
}

func (s Stream) readBatch(ctx context.Context, page Page) ([]Message, error) {
	batch, err := jetstreamext.GetBatch(ctx, s.JS, s.Namespace.StreamName("DUE"), page.Messages,
		jetstreamext.GetBatchSubject(string(page.Filter)), jetstreamext.GetBatchSeq(page.From), jetstreamext.GetBatchMaxBytes(page.Bytes))
	if err != nil {
		return nil, err
	}
	var messages []Message
	var previous uint64
	for msg, err := range batch {
		if errors.Is(err, jetstreamext.ErrNoMessages) {
			break
		}
		if err != nil {
			return nil, err
		}
		// Each answer is a plain message, which can be lost.
		if msg.Header.Get(jetstream.LastSequenceHeader) != strconv.FormatUint(previous, 10) {
			break
		}
		previous = msg.Sequence
		messages = append(messages, s.parse(msg.Subject, msg.Sequence, msg.Data))
	}
	return messages, nil
}
