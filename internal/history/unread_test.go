package history

import (
	"reflect"
	"testing"
)

func TestAPositionKeepsItsStretches(t *testing.T) {
	var u unread
	u.add(1, 4, 9)
	u.reach(9)
	u.add(12, 20, 30)
	back, err := parseUnread(u.text)
	if err != nil || !reflect.DeepEqual(back, u) || u.text != "1~4~12~20~30" {
		t.Fatalf("%q gave %+v, %v", u.text, back, err)
	}
	old, err := parseUnread("1~4~12~20~30_7_6")
	if err != nil || !old.skipped || !reflect.DeepEqual(old.bounds, u.bounds) {
		t.Errorf("the position of an earlier release gave %+v, %v", old, err)
	}
	for _, damaged := range []string{"_", "_7", "_0_1", "_1_2_3", "1~2_7_7", "x"} {
		if _, err := parseUnread(damaged); err == nil {
			t.Errorf("%q was accepted", damaged)
		}
	}
}
