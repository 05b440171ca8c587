package words

import (
	"testing"
	"time"
)

func TestSpelling(t *testing.T) {
	const ms = time.Millisecond
	for _, test := range [][2]string{
		{Duration(0), "0 ms"}, {Duration(1234 * time.Microsecond), "1.2 ms"}, {Duration(940 * ms), "940 ms"},
		{Duration(999600 * time.Microsecond), "1 s"}, {Duration(-1100 * ms), "-1.1 s"}, {Seconds(125), "2 min 5 s"}, {Seconds(-125), "-2 min 5 s"},
		{Number(999), "999"}, {Number(1234567), "1,234,567"}, {Number(-123), "-123"}, {Number(-123456), "-123,456"},
		{Count(1, "pod"), "1 pod"}, {Count(0, "pod"), "0 pods"},
		{Percent(0, 0), "0%"}, {Percent(1, 1e6), "<0.1%"}, {Percent(38, 1000), "3.8%"}, {Percent(999, 1000), ">99%"}, {Percent(5, 5), "100%"},
		{List([]string{"a", "b"}, 2), "a, b"}, {List([]string{"a", "b", "c"}, 1), "a and 2 more"},
		{Plain("a\nb\tc é界 'q'"), "a b c é界 'q'"}, {Plain("\x1b[2J\r\u009b\u202e\xff"), `\x1b[2J\r\u009b\u202e` + "\ufffd"},
		{Truncate("界界界", 3), "界界界"}, {Truncate("界界界", 2), "界界…"}, {Truncate("\x1b", 9), `\x1b`},
	} {
		if got, want := test[0], test[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
