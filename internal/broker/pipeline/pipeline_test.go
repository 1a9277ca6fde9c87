package pipeline_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/unless/unless/internal/broker/pipeline"
)

func TestOnlyAnAnswerWithASequenceAndNoErrorSaysStored(t *testing.T) {
	refused := &jetstream.APIError{ErrorCode: jetstream.JSErrCodeStreamWrongLastSequence}
	for answer, want := range map[string]pipeline.Ack{
		`{"stream":"S","seq":12}`:                            {Seq: 12},
		`{"stream":"S","domain":"hub","seq":12}`:             {Seq: 12},
		`{"stream":"S","seq":12,"batch":"b","count":3}`:      {Seq: 12},
		`{"stream":"S","seq":12,"error":{"err_code":10071}}`: {Err: refused},
		`{"error":{"err_code":10071},"stream":"S","seq":0}`:  {Err: refused},
		`{"stream":"S","seq":0}`:                             {Err: nats.ErrTimeout},
		`{"stream":"S","seq":12`:                             {Err: nats.ErrTimeout},
		``:                                                   {Err: nats.ErrNoResponders},
	} {
		got := pipeline.Parse(&nats.Msg{Data: []byte(answer)})
		if got.Seq != want.Seq || !errors.Is(got.Err, want.Err) {
			t.Errorf("%s gave %+v, want %+v", answer, got, want)
		}
	}
}
