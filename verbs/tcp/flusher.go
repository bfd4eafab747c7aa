package tcp

import (
	"slices"
	"time"
)

const (
	flushDelay = 500 * time.Microsecond

	// The timer slows to this while sockets take nothing, as when a peer is stopped.
	maxFlushDelay = 64 * time.Millisecond

	// Output buffers belong to the device between bursts, so that an idle peer holds none.
	maxSpareBuffers = 8
	maxSpareBytes   = 8 << 20
)

// A flusher sees to it that no output waits for the program's next call.
type flusher struct {
	opened time.Time
	round  uint64 // counts the calls of Poll
	unsent []*qp  // those that may have output
	timer  *time.Timer
	delay  time.Duration // what the timer was set to; 0 while it is idle
	spare  [][]byte
}

func (f *flusher) now() time.Duration { return time.Since(f.opened) }

func (f *flusher) stopTimer() {
	if f.timer != nil {
		f.timer.Stop()
	}
}

func (f *flusher) takeBuffer() []byte {
	last := len(f.spare) - 1
	if last < 0 {
		return nil
	}
	buffer := f.spare[last]
	f.spare[last] = nil
	f.spare = f.spare[:last]
	return buffer
}

func (f *flusher) returnBuffer(buffer []byte) {
	if len(f.spare) < maxSpareBuffers && cap(buffer) <= maxSpareBytes {
		f.spare = append(f.spare, buffer[:0])
	}
}

// flushSoon leaves q's output to the next Poll, or else to the timer. A Poll
// does not stop the timer, which would cost more than its firing in vain.
func (d *device) flushSoon(q *qp) {
	if !q.listed {
		q.listed = true
		d.unsent = append(d.unsent, q)
	}
	if d.delay == 0 || d.delay > flushDelay && !q.blocked {
		d.setTimer(flushDelay)
	}
}

func (d *device) setTimer(delay time.Duration) {
	if d.delay = delay; d.timer == nil {
		d.timer = time.AfterFunc(delay, d.flushLate)
	} else {
		d.timer.Reset(delay)
	}
}

// flushBursts sends what was held back for company. Blocked output waits for its socket.
func (d *device) flushBursts() {
	d.unsent = slices.DeleteFunc(d.unsent, func(q *qp) bool {
		if !q.blocked {
			q.flush()
		}
		q.listed = q.out.unsent() > 0
		return !q.listed
	})
}

// flushLate also tries blocked sockets, since the caller cannot know that an
// unsignalled request is still here and may not poll.
func (d *device) flushLate() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return
	}
	delay := min(2*max(d.delay, flushDelay), maxFlushDelay)
	for _, q := range d.unsent {
		before := q.out.sent
		if q.flush(); q.out.sent != before {
			delay = flushDelay
		}
	}
	d.flushBursts()
	if d.delay = 0; len(d.unsent) > 0 {
		d.setTimer(delay)
	}
}
