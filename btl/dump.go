package btl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/gobtl/gobtl/btl/internal/match"
)

const (
	// summaryLines is how many entries of each kind a deadline error lists.
	summaryLines = 8
	// summaryLimit is the number of requests above which it only counts them.
	summaryLimit = 10_000
)

// Dump writes what this rank is waiting for, in all its Comms: its pending sends
// and receives, and the messages that no receive has matched. Ranks are the job's.
// It may be called while other goroutines wait, to see why a job has stalled.
func (c *Comm) Dump(w io.Writer) error {
	e := c.engine
	e.mu.Lock()
	text := e.list(math.MaxInt)
	e.mu.Unlock()
	if text == "" {
		text = " nothing is pending"
	}
	_, err := fmt.Fprintf(w, "rank %d of %d on %s:%s\n", e.rank, e.size, e.network.Host(), text)
	return err
}

// explain is the error of a wait for r whose context has ended. After a deadline, it shows what else is pending.
func (e *engine) explain(ctx context.Context, r *request) error {
	var summary string
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		summary = e.summary()
	}
	return fmt.Errorf("gobtl: rank %d: %s: %w%s", e.rank, r.describe(), interrupted(ctx), summary)
}

func (e *engine) summary() string {
	count := e.posted.Len() + e.transfers.Len()
	for _, p := range e.known {
		count += p.waiting.Len()
	}
	if count > summaryLimit {
		return fmt.Sprintf("\n  %d requests are pending and %d messages unmatched; Dump lists them", count, e.unexpected.Len())
	}
	return e.list(summaryLines)
}

// list returns a line for each pending request and unmatched message, up to limit of each.
func (e *engine) list(limit int) string {
	var b strings.Builder
	more := func(count int) {
		if count > limit {
			fmt.Fprintf(&b, "\n  and %d more", count-limit)
		}
	}
	pending := e.pending()
	for _, r := range pending[:min(len(pending), limit)] {
		fmt.Fprintf(&b, "\n  pending %s: %s", r.describe(), r.waitsFor())
	}
	more(len(pending))
	listed := 0
	for m := range e.unexpected.All() {
		if listed++; listed > limit {
			break
		}
		fmt.Fprintf(&b, "\n  unmatched message from %s", describe(m.entry.Key, m.size, int(m.entry.Key.Context)))
	}
	more(e.unexpected.Len())
	return b.String()
}

// pending returns the program's requests that are not complete.
func (e *engine) pending() []*request {
	pending := append(e.posted.All(), e.probes...)
	for r := range e.transfers.All() {
		if !r.withdrawn {
			pending = append(pending, r)
		}
	}
	for _, p := range e.known {
		for i := range p.waiting.Len() {
			if send := p.waiting.At(i).send; send.request != nil && !send.finished() {
				pending = append(pending, send.request)
			}
		}
	}
	return pending
}

func (r *request) describe() string {
	context := int(r.comm.context)
	switch {
	case r.sending:
		return "send to " + describe(r.envelope, r.size, context)
	case r.isProbe():
		return "probe for " + describe(r.receive.Pattern, -1, context)
	case r.stage != posted:
		return "receive from " + describe(r.envelope, r.size, context)
	case r.unsized != nil:
		return "receive from " + describe(r.receive.Pattern, -1, context)
	}
	return "receive from " + describe(r.receive.Pattern, len(r.buf), context)
}

// describe names an envelope or a pattern, and its size unless that is negative.
func describe(key match.Key, size, context int) string {
	rank, tag := int(key.Source), int(key.Tag)
	if rank == match.Any {
		rank = AnySource
	}
	if tag == match.Any {
		tag = AnyTag
	}
	text := nameRank(rank) + ", " + nameTag(tag)
	if size >= 0 {
		text += fmt.Sprintf(", %d bytes", size)
	}
	if context%contextsPerComm != 0 {
		text += ", in a collective"
	}
	if context >= contextsPerComm {
		text += fmt.Sprintf(", on derived Comm %d", context/contextsPerComm)
	}
	return text
}

func (r *request) waitsFor() string {
	switch r.stage {
	case queued:
		if !r.peer.isLinked() {
			return "connecting"
		}
		return "the peer has no room"
	case announced:
		return "no receive has matched it"
	case confirming:
		return "matched, but the sender does not answer"
	case moving:
		return fmt.Sprintf("%d bytes to go", r.left)
	default:
		return "no message has matched it"
	}
}
