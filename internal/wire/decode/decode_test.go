package decode

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/unless/unless/internal/wire"
)

func TestEveryOptionalFieldThatIsNullIsLeftOut(t *testing.T) {
	for _, request := range []any{
		new(wire.ScheduleRequest), new(wire.CancelAllRequest), new(wire.PreviewRequest), new(wire.FinishRequest),
	} {
		var members []string
		for _, field := range fieldsOf(request) {
			switch {
			case field.required:
				members = append(members, fmt.Sprintf(`%q:""`, field.name))
			case field.name != "payload" && field.name != "output": // These are any JSON, so they keep their null.
				members = append(members, fmt.Sprintf(`%q:null`, field.name))
			}
		}
		if err := Body([]byte("{"+strings.Join(members, ",")+"}"), request); err != nil {
			t.Fatal(err)
		}
		if !reflect.ValueOf(request).Elem().IsZero() {
			t.Errorf("nulls were read as %+v", request)
		}
	}
}
