package options

import "testing"

func TestAFlagWithNoFieldIsKeptInExtra(t *testing.T) {
	drain, evict := Flag{Name: "drain", Marks: []string{Trigger}}, Flag{Name: "evict", Switch: true}
	var o Options
	set := Bind(&o, []Flag{drain, evict})
	if err := set.Parse([]string{"--drain", "node1", "--evict"}); err != nil || drain.Value(o) != "node1" || len(Given(o, drain, evict)) != 2 {
		t.Fatalf("got %v and %v", o.Extra, err)
	}
	if set.Lookup("evict").Value.Type() != "bool" || set.Lookup("drain").Annotations[Trigger] == nil || set.Set("evict", "maybe") == nil {
		t.Error("the switch is not a bool, or the mark is no annotation")
	}
	before := o
	drain.Clear(&o)
	if err := set.Set("evict", "false"); err != nil || Given(o, drain, evict) != nil || len(Given(before, drain, evict)) != 2 {
		t.Errorf("got %v and %v, and %v in an earlier copy: want only the copy to keep them", o.Extra, err, before.Extra)
	}
}
