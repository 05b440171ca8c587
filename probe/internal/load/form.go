package load

import (
	"net/url"
	"time"

	"github.com/rollprobe/rollprobe/probe/internal/redact"
	"github.com/rollprobe/rollprobe/probe/recording"
)

// answerForm is what tells one server's good answer from another's, such as a proxy's fallback page.
type answerForm struct {
	// names has a bit for each header name, so that their order and number do not matter.
	names    uint64
	location string
}

func (f *answerForm) addName(name []byte) {
	// These depend on the lane or on the client, not on who answers.
	for _, passing := range [...]string{"Connection", "Keep-Alive", "Content-Length", "Transfer-Encoding", "Set-Cookie"} {
		if sameWord(name, passing) {
			return
		}
	}
	var hash uint64
	for _, letter := range name {
		hash = 31*hash + uint64(letter|0x20)
	}
	f.names |= 1 << (hash % 61)
}

// noteForm marks a good answer that is unlike its target's first, and reports where the first redirect leads.
func (c *Client) noteForm(r *recording.Request, form answerForm) {
	const seen = 1 << 63
	first := &c.firstNames[r.Target]
	if first.Load() == 0 {
		first.CompareAndSwap(0, form.names|seen)
	}
	if first.Load() != form.names|seen {
		r.Detail = recording.OtherHeaders
	}
	if r.Status/100 != 3 || form.location == "" || c.Facts == nil || c.redirected.Swap(true) {
		return
	}
	base, _ := url.Parse(c.config.Targets[r.Target].URL) // New has parsed it
	if leadsTo, err := base.Parse(form.location); err == nil {
		c.Facts(recording.Fact{At: time.Since(c.Epoch), Sender: &recording.Sender{Index: r.Source, Redirect: redact.URL(leadsTo.String())}})
	}
}
