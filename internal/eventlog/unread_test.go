package eventlog

import (
	"reflect"
	"testing"
)

func TestAPositionKeepsItsStretchesAndItsFirstSkip(t *testing.T) {
	var u unread
	u.add(1, 4, 9)
	u.skip(7, 6)
	u.reach(10)
	u.skip(11, 11)
	u.add(12, 20, 30)
	back, err := parseUnread(u.text)
	if err != nil || !reflect.DeepEqual(back, u) || u.text != "1~4~12~20~30_7_6" {
		t.Fatalf("%q gave %+v, %v", u.text, back, err)
	}
	if got := u.beforeSkipped(); got != (Position{Seq: 6, Unread: "1~4~30"}) {
		t.Errorf("the position before the skip is %+v", got)
	}
	for _, damaged := range []string{"_", "_7", "_0_1", "_1_2_3", "1~2_7_7", "x"} {
		if _, err := parseUnread(damaged); err == nil {
			t.Errorf("%q was accepted", damaged)
		}
	}
}
