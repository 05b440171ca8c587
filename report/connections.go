package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
	"github.com/rollprobe/rollprobe/report/internal/path"
	"github.com/rollprobe/rollprobe/report/internal/words"
)

// Connections counts how the reuse lane's HTTP/2 or WebSocket connections ended.
type Connections struct {
	// Closed counts those that the server ended with GOAWAY or a clean close frame, and Cut the rest that it ended.
	Closed int `json:"closed"`
	Cut    int `json:"cut"`
	// Resent counts the requests that the server did not process, and that were sent once more.
	Resent int `json:"resent"`
	// Reconnected counts the closed WebSockets that were opened again, and StillAway those that were not.
	Reconnected int `json:"reconnected,omitempty"`
	StillAway   int `json:"stillAway,omitempty"`
	// MeanReconnect and MaxReconnect are milliseconds from the end of one to the handshake of the next.
	MeanReconnect float64 `json:"meanReconnectMs,omitempty"`
	MaxReconnect  float64 `json:"maxReconnectMs,omitempty"`
}

// connectionsOf is nil when the server ended no such connection.
func connectionsOf(sum recording.Turnover) *Connections {
	if sum == (recording.Turnover{}) {
		return nil
	}
	return &Connections{
		Closed: sum.Closed, Cut: sum.Cut, Resent: sum.Resent, Reconnected: sum.Reconnected, StillAway: sum.StillAway,
		MeanReconnect: milliseconds(sum.Away / time.Duration(max(1, sum.Reconnected))), MaxReconnect: milliseconds(sum.LongestAway),
	}
}

func (r *Report) describeConnections() string {
	c := r.Connections
	if c == nil {
		return ""
	}
	kind, how, unprocessed := "kept connection", "after GOAWAY", "that it had not taken"
	webSocket := path.Protocol(r.Load.Protocol).IsWebSocket()
	if webSocket {
		kind, how, unprocessed = "held WebSocket", "cleanly", "that crossed a clean close"
	}
	sentences := []string{fmt.Sprintf("The server closed %s %s, and cut %s.", words.Count(c.Closed, kind), how, words.Number(c.Cut))}
	if c.Cut > 0 && r.Requests.Dropped == 0 && !webSocket {
		sentences = append(sentences, "No request was on those at the time: with slower requests or a higher rate, some would be dropped.")
	}
	if c.Reconnected > 0 {
		sentences = append(sentences, fmt.Sprintf("Reconnecting took %s on average and %s at worst.",
			words.Seconds(c.MeanReconnect/1e3), words.Seconds(c.MaxReconnect/1e3)))
	}
	if c.StillAway > 0 {
		sentences = append(sentences, fmt.Sprintf("%s had not reconnected when load ended.", words.Number(c.StillAway)))
	}
	if c.Resent > 0 {
		sentences = append(sentences, fmt.Sprintf("%s %s went out once more, on a new connection.", words.Count(c.Resent, "request"), unprocessed))
	}
	return strings.Join(sentences, " ")
}
